#pragma once

#include <filesystem>
#include <string>

namespace lockstep {

inline constexpr const char* kMarkerVariable = "LOCKSTEP_PROFILE_MARKER";

/// The cell that a marker file names, or nothing if there is no such file. Throws UsageError for
/// any other content.
std::string read_marker(const std::filesystem::path& marker);

/// The nearest name that a cell may have.
std::string cell_name_for(std::string text);

}  // namespace lockstep
