#pragma once

#include <string>
#include <vector>

#include "rig/timeline/tables.hpp"

namespace lockstep::timeline {

/// The report as whole lines, escaped for a terminal.
std::string to_terminal(const RunReport& report, const std::vector<StageTime>& stages);

}  // namespace lockstep::timeline
