#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include "checks/taps/step.hpp"

namespace lockstep {

/// The `equal` check of an engine's steps. Much of what is tapped is sharded, and differs by
/// design, so its work is to tell which tensors must agree. docs/reference/taps.md has the rules in
/// words.
class Agreement {
 public:
  /// Where a step's first divergence began. It gives each tap its outcome.
  [[nodiscard]] std::optional<Finding> check(const GroupStep& step, std::span<TapOutcome> outcomes);

  /// Patterns of the layers that were taken for sharded only because they differed on all ranks.
  [[nodiscard]] std::set<std::string> layers_taken_for_sharded() const;

  /// Whether some step may have sharded its residual stream.
  [[nodiscard]] bool has_seen_scatter() const { return has_seen_scatter_; }

 private:
  class Walk;

  /// What earlier steps have shown of a place.
  struct Past {
    bool is_sharded = false;
    bool is_replicated = false;
    bool was_guessed = false;
    TapShape shape{};  ///< Of the last tensor that agreed, as is the sum.
    std::uint64_t sum = 0;
  };
  /// A place, the collective before it, and whether the step is joint. An engine may put a sum off
  /// at some batch sizes, and a replicated drafter may have the names of a sharded model.
  using Situation = std::tuple<const Place*, const Place*, bool>;

  std::map<Situation, Past> pasts_;
  bool has_seen_scatter_ = false;
};

}  // namespace lockstep
