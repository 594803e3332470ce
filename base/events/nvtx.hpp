#pragma once

// NVTX ranges, which cost next to nothing unless a profiler listens. A build without the CUDA
// toolkit has none.

#include <cstdint>

namespace lockstep {

/// The first call looks for a profiler, which allocates.
void prepare_nvtx();
/// It may end on another thread, and need not nest.
std::uint64_t begin_nvtx_range(const char* name);
void end_nvtx_range(std::uint64_t range);

}  // namespace lockstep
