#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace lockstep {

/// A file with some tensors of a step.
struct DumpFile {
  std::filesystem::path path;
  std::string label;  ///< Its name without the step and the rank, such as "tokens"; maybe empty.
};

/// One rank's dump: by step, its files.
using Dump = std::map<std::int64_t, std::vector<DumpFile>>;

/// A file is step 0. The files in a folder, at any depth, have their steps in their paths. `gaps`
/// gets those that don't. Throws UsageError if that is all of them, or if a step is not clear.
Dump list_dump(const std::filesystem::path& path, std::vector<std::string>& gaps);

}  // namespace lockstep
