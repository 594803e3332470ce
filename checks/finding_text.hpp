#pragma once

#include <string>

#include "checks/finding.hpp"

namespace lockstep {

/// Such as "round 7, row 2, position 0, rank 1 at fault". Empty if none of those is known.
std::string describe_place(const Finding& finding);

}  // namespace lockstep
