#pragma once

#include <vector>

#include "kernels/host/port.hpp"

namespace lockstep {

/// Finds a shard's best candidates: contract steps 1 to 3, for one rank.
///
/// One vectorised pass scores the shard and notes the best level of each chunk of columns. The
/// best kSupport columns lie in the best kSupport chunks, so only those are looked at again,
/// whatever the scores are.
class HostProposer {
 public:
  explicit HostProposer(const Shard& shard);

  /// Best first. `bias` may be null.
  HostProposal propose(const Bf16* logits, const Bf16* bias, bool skips_nan = false);

 private:
  Shard shard_;
  std::vector<Level> levels_;
  std::vector<Candidate> chunks_;
  std::vector<Candidate> survivors_;
};

}  // namespace lockstep
