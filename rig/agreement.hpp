#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "checks/finding.hpp"
#include "ranks/pair.hpp"
#include "rig/options.hpp"
#include "rig/workloads/matrix.hpp"

namespace lockstep {

/// What the ranks must have in common, as names and values.
using Terms = std::vector<std::pair<std::string, std::string>>;

/// The build, the options and the input file. Paths may differ between hosts, and are left out.
Terms terms_of(const RunOptions& options, const Matrix& matrix);

/// The `inputs` check: the first term on which the ranks differ. Both get the same answer.
std::optional<Finding> check_agreement(const Pair& pair, const Terms& terms);

/// The same over all the job's ranks, which call it together. Among several pairs, the finding
/// names the first that differs from MPI rank 0.
std::optional<Finding> check_job_agreement(const Pair& pair, const Terms& terms);

}  // namespace lockstep
