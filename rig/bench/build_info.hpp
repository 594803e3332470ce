#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace lockstep {

/// What this binary was made from. cmake/build-info.cmake writes it at every build.
struct BuildInfo {
  const char* revision;  ///< "unknown" without git.
  bool is_dirty;
  const char* options;
  const char* source_folder;
  std::int64_t newest_source;  ///< When that was changed, in seconds since 1970.
  /// The sources are the files under these folders of `source_folder` that have these extensions.
  std::span<const std::string_view> folders;
  std::span<const std::string_view> extensions;
};

const BuildInfo& build_info();

}  // namespace lockstep
