#pragma once

#include <filesystem>

#include "base/error.hpp"
#include "rig/options.hpp"

namespace lockstep {

/// `lockstep replay`: fails if the bundle's failure shows again.
ExitCode run_replay(std::filesystem::path bundle_path, const RunOptions& options);

}  // namespace lockstep
