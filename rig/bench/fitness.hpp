#pragma once

// What would make a benchmark's figures mislead. Each throws a UsageError that says how to go on.

#include <filesystem>

namespace lockstep {

/// If the sources that this binary was built from are still there, and have changed since.
void require_fresh_binary();

/// If a compile_commands.json in or above the library's folder names a newer source of it.
void require_fresh_library(const std::filesystem::path& library);

}  // namespace lockstep
