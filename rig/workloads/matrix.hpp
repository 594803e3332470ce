#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rig/gate/baseline.hpp"
#include "rig/options.hpp"
#include "rig/workloads/case.hpp"

namespace lockstep {

/// The cases of a run.
struct Matrix {
  std::vector<Case> cases;
  std::vector<std::string> notes;       ///< For the user.
  std::uint64_t input_fingerprint = 0;  ///< Of the input file, if there is one.
  std::uint64_t seed = 0;
  std::optional<Baseline> recorded;  ///< What `--baseline` names.
};

/// Throws UsageError for a bad input file, and for options that don't fit the cases.
Matrix make_matrix(const RunOptions& options);

}  // namespace lockstep
