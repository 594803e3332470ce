#include "launch/commands/commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/escape.hpp"
#include "base/number.hpp"
#include "launch/verdict/verdict.hpp"
#include "rig/bench/bench_files.hpp"
#include "rig/bench/measurement.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kCompareLine = "{:<22}{:>10}{:>10}{:>9}  {:<20}{:>7}  {}\n";

void require_like_machines(Facts before, Facts after) {
  for (Facts* facts : {&before, &after}) facts->emplace("ranks", fmt::to_string(kDefaultRanks));
  for (const Facts& facts : {before, after}) {
    for (const auto& [name, value] : facts) {
      if (before[name] == after[name]) continue;
      throw UsageError(
          escape_terminal(fmt::format("the runs are from unlike machines or groups: {} is '{}' in "
                                      "the old one, and '{}' in the new",
                                      name, before[name], after[name])));
    }
  }
}

/// One step's measurements, under the name of the user's drafter.
std::vector<Measurement> as_drafter(std::vector<Measurement> all, std::string_view step) {
  std::erase_if(all, [step](const Measurement& one) { return one.step != step; });
  for (Measurement& one : all) one.step = "drafter";
  return all;
}

class MeasurementIndex {
 public:
  explicit MeasurementIndex(const BenchRun& run) {
    for (const Measurement& one : run.measurements) by_name_.emplace(one.name(), &one);
  }

  /// The one of the same step and shape, or null.
  [[nodiscard]] const Measurement* find(const Measurement& like) const {
    const auto found = by_name_.find(like.name());
    return found == by_name_.end() ? nullptr : found->second;
  }

 private:
  std::map<std::string, const Measurement*> by_name_;
};

struct CompareRules {
  bool in_turns;
  bool on_gpu;
  double threshold;
};

SpeedVerdict compare_step(const Measurement& before, const Measurement& after, CompareRules rules) {
  if (before.vocab_size != after.vocab_size || before.workload != after.workload) {
    throw UsageError(fmt::format("{} ran on other inputs: {} at vocabulary {}, and then {} at {}",
                                 before.name(), before.workload, before.vocab_size, after.workload,
                                 after.vocab_size));
  }
  if (before.markov_rank && after.markov_rank && before.markov_rank != after.markov_rank) {
    throw UsageError(fmt::format("{} ran on other inputs: at Markov rank {}, and then {}",
                                 before.name(), *before.markov_rank, *after.markov_rank));
  }
  if (!before.link.empty() && !after.link.empty() && before.link != after.link) {
    throw UsageError(fmt::format("{} ran on the {} link, and then on the {} link", before.name(),
                                 before.link, after.link));
  }
  const auto [old_times, new_times] = std::pair(before.warm_times(), after.warm_times());
  if (std::min(old_times.size(), new_times.size()) == 0 ||
      std::max(old_times.size(), new_times.size()) >= BenchOptions::kMostRepetitions) {
    throw UsageError(fmt::format("{} must have 2 to {} repetitions", before.name(),
                                 BenchOptions::kMostRepetitions));
  }
  const SpeedChange change =
      (rules.in_turns ? SpeedChange::in_turns : SpeedChange::between)(old_times, new_times);
  const auto floor_of = [](const Measurement& one) {
    return median_of(one.warm_times(&Repetition::floor_microseconds));
  };
  const double floor_ratio = floor_of(after) / floor_of(before);
  // A GPU's floor moves with the cost of a launch, which adds to a round. A CPU slows all of it.
  const double machines_ratio =
      rules.on_gpu ? 1 + (floor_of(after) - floor_of(before)) / median_of(old_times) : floor_ratio;
  const SpeedVerdict verdict = change.verdict(rules.threshold, rules.in_turns ? 1 : machines_ratio);
  const auto percent = [](double ratio) { return fmt::format("{:+.1f}%", 100 * (ratio - 1)); };
  const auto time = [](const auto& times) { return fmt::format("{:.1f}", median_of(times)); };
  say(fmt::format(
      kCompareLine, before.name(), time(old_times), time(new_times), percent(change.ratio),
      change.interval ? percent((*change.interval)[0]) + " to " + percent((*change.interval)[1])
                      : "too few repetitions",
      percent(floor_ratio), kSpeedVerdictNames.at(static_cast<std::size_t>(verdict))));
  return verdict;
}

}  // namespace

ExitCode run_compare(const std::vector<std::string>& folders, double threshold) {
  const bool in_turns = folders.size() == 1;
  BenchRun before = BenchRun::read(folders.front());
  BenchRun after = BenchRun::read(folders.back());
  require_like_machines(before.machine, after.machine);
  if (in_turns) {
    before.measurements = as_drafter(before.measurements, "against");
    after.measurements = as_drafter(after.measurements, "drafter");
  }
  const MeasurementIndex olds(before);
  const MeasurementIndex news(after);
  if (std::ranges::none_of(before.measurements, [&](const auto& one) { return news.find(one); })) {
    throw UsageError(in_turns ? "one run is enough only if bench had --drafter and --against"
                              : "the runs have no step and shape in common");
  }

  say(fmt::format(kCompareLine, "step", "old us", "new us", "change", "99% interval", "floor",
                  "verdict"));
  const CompareRules rules{in_turns, before.machine["backend"] == "cuda", threshold / 100};
  std::array<int, kSpeedVerdictNames.size()> counts{};
  int dropped = 0;
  for (const Measurement& one : before.measurements) {
    if (const Measurement* other = news.find(one)) {
      ++counts.at(static_cast<std::size_t>(compare_step(one, *other, rules)));
    } else {
      ++dropped;
      say(fmt::format("{:<22}is only in the old run\n", one.name()));
    }
  }
  for (const Measurement& one : after.measurements) {
    if (olds.find(one) == nullptr) say(fmt::format("{:<22}is only in the new run\n", one.name()));
  }
  const auto [faster, same, slower, too_noisy] = counts;
  say(fmt::format(
      "{} faster, {} the same, {} slower and {} too noisy to say, at a threshold of {}%\n", faster,
      same, slower, too_noisy, threshold));
  if (slower > 0) return ExitCode::failed;
  if (dropped > 0) {
    throw UsageError(fmt::format(
        "the new run lacks {} of the old one's steps; run the same steps and shapes in both",
        dropped));
  }
  if (too_noisy > 0) {
    throw MachineError(fmt::format(
        "the times of {} are too noisy to rule a slowdown out; take more --repetitions, on a "
        "quieter machine or with the drafters in turns",
        counted(too_noisy, "step")));
  }
  return ExitCode::passed;
}

}  // namespace lockstep
