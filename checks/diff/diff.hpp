#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "checks/finding.hpp"
#include "checks/probe/watch.hpp"

namespace lockstep {

struct DiffOptions {
  /// They outrank the usual ones. Role::note leaves a tensor out.
  std::map<std::string, Role> roles;
  bool stacked = false;  ///< The two files' tensors have a first axis of steps.
};

struct DiffReport {
  std::int64_t steps_checked = 0;
  std::set<Check> checks_run;
  std::vector<std::string> gaps;  ///< What was not compared.
  /// Those of the first step that fails, and the first that a side lacks. A step is a round.
  Findings findings;
};

/// Compares two ranks' dumps, in constant memory. Throws UsageError if they can't be read.
DiffReport diff_dumps(const std::array<std::filesystem::path, 2>& paths,
                      const DiffOptions& options);

}  // namespace lockstep
