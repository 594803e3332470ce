#pragma once

#include "base/error.hpp"
#include "rig/options.hpp"

namespace lockstep {

/// `lockstep selftest`: plants each fault in a fresh pair, and requires the right check to catch
/// it, and healthy pairs to pass.
ExitCode run_selftest(const RunOptions& options);

}  // namespace lockstep
