#pragma once

#include <cstddef>
#include <filesystem>

#include "rig/workloads/case.hpp"

namespace lockstep {

/// Writes the rounds of a case of one shape as a file for `--input`.
void write_inputs(const std::filesystem::path& path, const Case& of);

/// About the size of that file.
double input_bytes(const Case& of);

}  // namespace lockstep
