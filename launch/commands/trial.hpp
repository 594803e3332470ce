#pragma once

#include <filesystem>

#include "rig/options.hpp"
#include "rig/report/result.hpp"

namespace lockstep {

/// Runs `lockstep check` on a fresh pair, with the folder as its `--out` and its words in log.txt
/// there. What the folder held is removed. Throws an Error if this process is interrupted, or the
/// run leaves no result.
Result run_trial(const Settings& settings, const std::filesystem::path& folder);

/// Throws the result's error, if it has found nothing and could not go on.
void require_verdict(const Result& result);

}  // namespace lockstep
