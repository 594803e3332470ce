#pragma once

#include <functional>
#include <vector>

#include <cstdint>
#include <span>
#include "base/device.hpp"
#include "kernels/bias.hpp"
#include "kernels/host/port.hpp"
#include "kernels/row.hpp"
#include "kernels/selector.hpp"

namespace lockstep {

/// Finds a shard's best candidates: contract steps 1 to 3, for one rank.
///
/// One vectorised pass finds the highest logit of each panel. Rounding never changes an order, so
/// no score there is above that plus the bias's ceiling. Only the panels that may then hold one of
/// the best columns are scored.
class HostProposer {
 public:
  explicit HostProposer(const Shard& shard);

  /// Best first. `bias` is a row with its ceilings, or null.
  HostProposal propose(const Bf16* logits, const Bf16* bias, bool skips_nan = false);

 private:
  void list_hopes(Candidate least, Candidate most);
  void score_panels(std::span<const Candidate> hopes, const Bf16* logits, const Bf16* bias,
                    bool skips_nan);
  /// The best kSupport columns lie in the kSupport panels with the best bounds.
  HostProposal best_in(std::span<const Candidate> panels);

  Shard shard_;
  std::vector<Level> levels_;  ///< Of the columns that were scored.
  std::vector<Bf16> highest_;  ///< By panel, as is the next.
  std::vector<Level> ceilings_;
  /// A panel's ceiling at its first column: no worse than its best candidate.
  std::vector<Candidate> hopes_;
  /// A scored panel's best level at its last column: no better than its best candidate.
  std::vector<Candidate> bounds_;
  std::vector<Candidate> survivors_;
};

/// Completes a bias row that has its columns.
void write_ceilings(const Bias& bias, Bf16* row);

/// A bias row that is wanted: the token that it follows, and where it goes.
struct BiasOrder {
  int token;
  Bf16* row;
};

/// Fills all the orders in one pass over the weights.
void compute_bias_rows(const Bias& bias, std::span<const BiasOrder> orders);

/// The CPU's ComputeBias.
void compute_bias_on_host(Device& device, const Bias& bias, const std::int32_t* tokens, int count,
                          Bf16* rows);

/// Contract steps 2 to 7 on this rank's proposal and the best of its peers', each best first.
/// Writes the position's outputs and moves the row on to the next.
template <class AnyPolicy>
void merge_on_host(const AnyPolicy& policy, const Round& round, Row& row, int position,
                   const HostProposal& mine, const HostProposal& theirs);

/// The selector on one CPU thread. A round is over when enqueue() returns.
class HostSelector final : public Selector {
 public:
  /// A round can take minutes, so it calls `on_progress` after each row of each position.
  HostSelector(
      Device& device, const SelectorOptions& options, std::function<void()> on_progress = [] {});

  /// The constructor has allocated for the largest shape.
  void prepare(Shape /*shape*/) override {}

  void run(const Round& round, const Carry& carry) override;

 private:
  void run_with(const auto& policy, const Round& round, const Carry& carry);
  void compute_missing_bias(const Round& round);
  HostProposal propose(const auto& policy, const Round& round, const Row& row, int position);

  std::function<void()> on_progress_;
  HostProposer proposer_;
  std::vector<Row> rows_;
  std::vector<HostProposal> proposals_;
  std::vector<BiasOrder> orders_;
};

}  // namespace lockstep
