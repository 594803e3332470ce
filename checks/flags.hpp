#pragma once

#include <string_view>

#include "checks/finding.hpp"
#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// The check that a tensor which must be zero belongs to.
Check check_of_flag(std::string_view tensor);

/// Whether either rank's `sticky` or `cut_off` says that the row's exchange failed.
bool exchange_failed(const SnapshotPair& pair, int row);

/// The `sticky`, `error` and `done` checks: a finding for each tensor that must be zero and is not.
Findings check_flags(const SnapshotPair& pair);

}  // namespace lockstep
