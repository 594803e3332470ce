#pragma once

#include "checks/finding.hpp"
#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// Whether either rank's `sticky` says that the row's exchange failed.
bool exchange_failed(const SnapshotPair& pair, int row);

/// The `sticky`, `error` and `done` checks: each tensor that must be zero and is not gives a
/// finding, under the check of its name or else under `error`.
Findings check_flags(const SnapshotPair& pair);

}  // namespace lockstep
