#include <fmt/format.h>
#include <fmt/ranges.h>
#include "base/number.hpp"
#include "base/ranks.hpp"
#include "checks/equal.hpp"
#include "checks/taps/step.hpp"

namespace lockstep {
namespace {

/// Masks and filtered logits hold minus infinity by design, and a module's other arguments may be
/// buffers that it has yet to fill. What a norm reads or writes is neither.
bool is_broken(const Tap& tap) {
  const Place& place = *tap.place;
  const auto [sum, nans, plus, minus, spare] = tap.digest;
  if (place.is_of_norm()) return nans + plus + minus > 0;
  if (place.role == TapRole::output || place.role == TapRole::summed) return nans + plus > 0;
  return nans > 0 && (place.role != TapRole::input || place.layer == Layer::decider);
}

bool has_overflowed(const Tap& tap) {
  return tap.digest.minus_infinities > 0 &&
         (tap.place->role == TapRole::output || tap.place->role == TapRole::summed);
}

Finding not_finite_at(const GroupStep& step, std::size_t index) {
  const auto members = ranks_where(step.ranks().size(), [&](int rank) {
    return is_broken(step.tap(index, rank)) || has_overflowed(step.tap(index, rank));
  });
  std::vector<int> ranks;
  ranks.reserve(members.size());
  for (const int member : members) ranks.push_back(step.ranks()[member]);

  const Tap& tap = step.tap(index, members.front());
  std::vector<std::string> counts;
  if (tap.digest.nans > 0) counts.push_back(counted(tap.digest.nans, "NaN"));
  if (const auto infinities = tap.digest.plus_infinities + tap.digest.minus_infinities;
      infinities > 0)
    counts.push_back(counted(infinities, "infinite value"));
  Finding finding = step.finding_at(Check::valid, index);
  if (ranks.size() == 1) finding.rank = ranks.front();
  finding.message = fmt::format("{} ha{} {}; first at {}",
                                name_ranks(ranks, static_cast<int>(step.ranks().size())),
                                ranks.size() == 1 ? "s" : "ve", fmt::join(counts, " and "),
                                step.place(index).describe(tap.describe_shape()));
  return finding;
}

}  // namespace

std::optional<Finding> check_finite(const GroupStep& step, std::span<TapOutcome> outcomes) {
  std::size_t first = step.size();
  std::optional<std::size_t> overflow;  // Since the last norm. The next one tells if it matters.
  for (std::size_t index = 0; index < step.size(); ++index) {
    const auto on_any_rank = [&](const auto& test) {
      for (std::size_t rank = 0; rank < step.ranks().size(); ++rank) {
        if (test(step.tap(index, rank))) return true;
      }
      return false;
    };
    if (on_any_rank(is_broken)) {
      first = std::min(first, overflow.value_or(index));
      outcomes[index] = std::max(outcomes[index], TapOutcome::not_finite);
    } else if (step.place(index).is_of_norm()) {
      overflow.reset();
    } else if (!overflow && on_any_rank(has_overflowed)) {
      overflow = index;
    }
  }
  if (first == step.size()) return std::nullopt;
  outcomes[first] = std::max(outcomes[first], TapOutcome::not_finite);
  return not_finite_at(step, first);
}

}  // namespace lockstep
