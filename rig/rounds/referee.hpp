#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/parallel.hpp"
#include "checks/judge.hpp"
#include "ranks/backend.hpp"
#include "rig/options.hpp"
#include "rig/workloads/case.hpp"

namespace lockstep {

/// Judges a window's rounds, with all that the pair has: each rank takes every other round, on its
/// share of the cores, and a GPU does the oracle's counting. It remembers bias rows, so it is worth
/// keeping while the weights stay the same.
class Referee {
 public:
  /// Each round's variants, round after round.
  using Rounds = std::vector<std::vector<Observation>>;

  Referee(const RunOptions& options, const Pair& pair, Backend& backend, const Case& of,
          const Promise& promise);

  /// Whether it was made for a case with the same weights.
  [[nodiscard]] bool suits(const Case& of) const;
  [[nodiscard]] const Promise& promise() const { return oracle_.promise(); }

  /// Each check's earliest finding in this rank's share of the rounds from `first` on.
  [[nodiscard]] Findings judge(const Case& of, std::int64_t first, const Rounds& rounds);

 private:
  /// One round that this rank judges.
  struct Hearing {
    std::int64_t round;
    RoundInputs inputs;
    bool oracle_is_due;
    std::vector<ClaimedSupport> claims;
    Findings findings;
  };

  [[nodiscard]] bool can_audit(const Case& of) const;
  void audit(const LogitRecipe& recipe, std::span<Hearing> hearings);

  const RunOptions* options_;
  const Pair* pair_;
  Backend* backend_;
  std::shared_ptr<const MarkovWeights> markov_;
  Oracle oracle_;
  std::unique_ptr<Auditor> auditor_;  ///< Made when first needed.
  ThreadPool threads_;
};

}  // namespace lockstep
