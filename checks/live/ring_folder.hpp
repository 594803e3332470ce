#pragma once

#include <filesystem>
#include <vector>

#include "checks/live/probe_report.hpp"

namespace lockstep {

/// The variable that names a folder for every probe that names none itself.
inline constexpr const char* kProbeFolderVariable = "LOCKSTEP_PROBE_DIR";

/// In the order of their names. Throws UsageError if the folder can't be read.
std::vector<std::filesystem::path> ring_files_in(const std::filesystem::path& folder);

/// Judges what an engine that has stopped left in its ring files, beside what it had found
/// itself. Throws UsageError if there are none, or one is damaged.
ProbeReport judge_ring_folder(const std::filesystem::path& folder);

}  // namespace lockstep
