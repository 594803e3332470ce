#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "checks/finding.hpp"
#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// Sums up the rounds of one drain, for its `verdict` event.
class DrainLog {
 public:
  void add(const SnapshotPair& pair);
  /// Does nothing if no round has been added since the last time. The batch and depth are the last
  /// round's, and the epochs each rank's after its first and last.
  void emit(const std::string& request, const std::string& variant, const Finding* first_finding);

 private:
  using Epochs = std::array<std::uint64_t, 2>;

  std::int64_t rounds_ = 0;
  std::int64_t batch_ = 0;
  std::int64_t depth_ = 0;
  std::optional<std::array<Epochs, 2>> epochs_;  ///< By rank.
};

}  // namespace lockstep
