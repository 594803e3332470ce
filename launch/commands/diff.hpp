#pragma once

#include <string>
#include <vector>

#include "base/error.hpp"
#include "rig/options.hpp"

namespace lockstep {

/// `lockstep diff`: two ranks' dumps, or the ring files of their probes.
ExitCode run_diff(const std::vector<std::string>& paths, const RunOptions& options);

}  // namespace lockstep
