#pragma once

#include <filesystem>
#include <vector>

#include "rig/report/result.hpp"

namespace lockstep {

/// Writes the bundle of an engine's first finding, from its ring files: the rounds around it that
/// the rings still have, and that round's inputs if they are the contract's. Returns whether they
/// are, so that it can be replayed.
bool write_engine_bundle(const std::filesystem::path& folder,
                         const std::vector<std::filesystem::path>& ring_files,
                         const Result& result);

}  // namespace lockstep
