#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include "base/descriptor.hpp"
#include "rig/bundle/bundle.hpp"

namespace lockstep {

inline constexpr const char* kResultName = "result.json";
inline constexpr const char* kSummaryName = "summary.md";
inline constexpr const char* kRingsName = "rings";
inline constexpr const char* kTrialsName = "trials";
inline constexpr std::array<std::string_view, 3> kRunSubfolders{kBundleFolderName, kRingsName,
                                                                kTrialsName};

struct RunFolder {
  std::filesystem::path path;
  Descriptor lock;  ///< Keeps other runs out.
};

/// Makes the folder of a run, and in it a result that says "error" until it is replaced.
///
/// Without `out` the folder is a new one under lockstep-runs/. An earlier run's files in `out`
/// are kept under numbered names. Throws UsageError if the folder can't be used.
RunFolder open_run_folder(const std::filesystem::path& out);

/// Replaces the summary and the result, each in one step, and returns the result's path.
std::filesystem::path write_result(const std::filesystem::path& folder, const Result& result);

/// Does nothing for an empty path. Throws UsageError rather than replace a file that is not XML.
void write_junit(const std::filesystem::path& file, const Result& result);

/// Removes a folder that open_run_folder() named itself, for a run that never began.
void discard_run_folder(const std::filesystem::path& folder);

}  // namespace lockstep
