#pragma once

#include <cstdint>

namespace lockstep {

/// What this binary was made from. cmake/build-info.cmake writes it at every build.
struct BuildInfo {
  const char* revision;  ///< "unknown" without git.
  bool is_dirty;
  const char* options;
  const char* source_folder;
  std::int64_t newest_source;  ///< When that was changed, in seconds since 1970.
};

const BuildInfo& build_info();

}  // namespace lockstep
