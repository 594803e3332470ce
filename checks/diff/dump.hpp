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

/// A file is step 0. A folder has files, or folders of files, with their steps in their names.
/// `notes` gets what is left out. Throws UsageError if that is everything.
Dump list_dump(const std::filesystem::path& path, std::vector<std::string>& notes);

}  // namespace lockstep
