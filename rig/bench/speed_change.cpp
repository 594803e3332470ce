#include "rig/bench/speed_change.hpp"

#include <algorithm>
#include <cmath>

#include "rig/bench/measurement.hpp"

namespace lockstep {
namespace {

/// Both tests count the ratios below the true one, which is half of them, give or take the
/// `deviation`. The normal approximation errs on the wide side.
SpeedChange change_from(std::vector<double> ratios, double deviation) {
  constexpr double kDeviationsFor99 = 2.576;
  std::ranges::sort(ratios);
  SpeedChange change{median_of(ratios)};
  const double beyond =
      std::floor(static_cast<double>(ratios.size()) / 2 - kDeviationsFor99 * deviation - 0.5);
  if (beyond < 0) return change;
  const auto skipped = static_cast<std::size_t>(beyond);
  change.interval = {ratios[skipped], ratios[ratios.size() - 1 - skipped]};
  return change;
}

}  // namespace

SpeedChange SpeedChange::between(const std::vector<double>& old_times,
                                 const std::vector<double>& new_times) {
  std::vector<double> ratios;
  for (const double before : old_times) {
    for (const double after : new_times) ratios.push_back(after / before);
  }
  const auto times = static_cast<double>(old_times.size() + new_times.size());
  return change_from(ratios, std::sqrt(static_cast<double>(ratios.size()) * (times + 1) / 12));
}

SpeedChange SpeedChange::in_turns(const std::vector<double>& old_times,
                                  const std::vector<double>& new_times) {
  std::vector<double> ratios(std::min(old_times.size(), new_times.size()));
  for (std::size_t turn = 0; turn < ratios.size(); ++turn)
    ratios[turn] = new_times[turn] / old_times[turn];
  return change_from(ratios, std::sqrt(static_cast<double>(ratios.size())) / 2);
}

SpeedVerdict SpeedChange::verdict(double threshold, double floor_ratio) const {
  if (!interval) return SpeedVerdict::too_noisy;
  const auto [least, most] = *interval;
  const double upper = 1 + threshold;
  const double lower = 1 / upper;
  // A machine's mood can move a round more than it moves the floor.
  const double mood = std::pow(floor_ratio, 3);
  if (least > upper * (floor_ratio > upper ? mood : 1)) return SpeedVerdict::slower;
  if (most < lower * (floor_ratio < lower ? mood : 1)) return SpeedVerdict::faster;
  return least >= lower && most <= upper ? SpeedVerdict::same : SpeedVerdict::too_noisy;
}

}  // namespace lockstep
