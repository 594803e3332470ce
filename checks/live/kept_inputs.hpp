#pragma once

// What the tensors with the roles `input` and `constant` tell of a live engine's rounds.

#include <array>
#include <optional>
#include <vector>

#include "checks/draft.hpp"
#include "checks/finding.hpp"
#include "checks/live/context_spec.hpp"
#include "checks/oracle/oracle.hpp"

namespace lockstep {

/// The first element in which inputs that are not sharded differ, as an `inputs` finding.
std::optional<Finding> compare_inputs(const SnapshotPair& inputs);

/// The oracle of one context.
class EngineOracle {
 public:
  /// `inputs` are both ranks' layouts. Throws UsageError if their logits don't make a vocabulary.
  EngineOracle(const ContextSpec& spec, const std::array<Layout, 2>& inputs,
               const Snapshot& constants);
  EngineOracle(const EngineOracle&) = delete;
  EngineOracle& operator=(const EngineOracle&) = delete;
  ~EngineOracle() = default;

  [[nodiscard]] const Oracle& oracle() const { return *oracle_; }
  /// The columns of rank 0, or 0 if each rank has them all.
  [[nodiscard]] int split() const { return split_; }

  /// It refers to the snapshots.
  [[nodiscard]] RoundInputs round(const SnapshotPair& inputs, const Draft& draft,
                                  std::int64_t live_rows) const;

 private:
  int split_ = 0;
  std::vector<Bf16> markov_in_;
  std::vector<Bf16> markov_out_;
  std::optional<Oracle> oracle_;
};

}  // namespace lockstep
