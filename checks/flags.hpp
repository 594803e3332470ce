#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "checks/finding.hpp"
#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// A rank's first wait for its peer that ran out.
struct Timeout {
  std::uint64_t row;
  std::uint64_t awaited;
  std::uint64_t seen;

  /// It tells a peer that never came from one that disagreed about the epoch.
  [[nodiscard]] std::string describe(int rank) const;
};

/// From the drafter's optional `stall` note: 1 for a wait for the peer, and then a Timeout.
std::optional<Timeout> timeout_in(const std::optional<TensorView>& stall);

/// The check that a tensor which must be zero belongs to.
Check check_of_flag(std::string_view tensor);

/// Whether either rank's `sticky` or `cut_off` says that the row's exchange failed.
bool exchange_failed(const SnapshotPair& pair, int row);

/// The `sticky`, `error` and `done` checks: a finding for each tensor that must be zero and is not.
Findings check_flags(const SnapshotPair& pair);

}  // namespace lockstep
