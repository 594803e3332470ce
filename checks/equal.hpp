#pragma once

#include <optional>
#include <string_view>

#include "checks/finding.hpp"
#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// The `equal` check: the earliest element that must match and does not. It names no rank, since
/// of two that differ neither is right by default. `expected` is rank 0's value.
std::optional<Finding> check_equal(const SnapshotPair& pair);

/// The `baseline` check: the earliest element in which a round differs from the same round of
/// another variant of the case.
std::optional<Finding> check_baseline(const SnapshotPair& pair, const SnapshotPair& reference,
                                      std::string_view reference_name);

}  // namespace lockstep
