#pragma once

#include <span>
#include <vector>

#include "ranks/gpu_census.hpp"

namespace lockstep {

/// A GPU for each MPI rank, from those that it sees. No GPU goes to two pairs. Ranks that see the
/// same GPUs take them in order, and where there are too few, the last pairs each share one.
/// Empty if there are too few even for that.
std::vector<Gpu> allot_gpus(std::span<const GpuCensus> by_rank);

}  // namespace lockstep
