#pragma once

#include <filesystem>
#include <optional>

#include "rig/options.hpp"
#include "rig/report/result.hpp"

namespace lockstep {

inline constexpr const char* kBundleFolderName = "bundle";

/// What a failed run leaves so that it can be run again anywhere. docs/reproducing.md has the
/// format. Its files have fixed names, and it names no other, so it can't make a replay load or
/// write anything.
struct Bundle {
  static constexpr const char* kManifestName = "bundle.json";
  static constexpr const char* kInputsName = "inputs.safetensors";

  Settings options;  ///< Of `check`, for the failed case alone.
  Findings findings;
  std::optional<Claims> drafter;  ///< Empty for an engine.
  bool has_inputs = false;        ///< Otherwise the options are their recipe.
  bool has_baseline = false;

  /// Of a failed run of `check`.
  static Bundle of_check(const RunOptions& options, const Result& result);

  /// Writes the manifest, with the run's environment and the delays around the first finding.
  void write(const std::filesystem::path& folder, const Result& result,
             const RunOptions& given) const;
  /// `path` is its folder, its manifest or its run's folder, and is set to its folder. Throws
  /// UsageError.
  static Bundle read(std::filesystem::path& path);
};

/// Writes all of a failed check's bundle but its ranks' state.
void write_check_bundle(const std::filesystem::path& folder, const RunOptions& options,
                        const Result& result);

}  // namespace lockstep
