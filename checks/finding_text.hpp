#pragma once

#include <string>

#include "checks/finding.hpp"

namespace lockstep {

/// Such as "pair 1 (MPI ranks 2 and 3)".
std::string describe_pair(std::int64_t pair);

/// Such as "round 7, row 2, position 0, rank 1 at fault". Empty if none of those is known.
std::string describe_place(const Finding& finding);

}  // namespace lockstep
