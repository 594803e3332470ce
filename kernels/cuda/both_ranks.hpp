#pragma once

#include <array>

#include "base/cuda_device.hpp"
#include "kernels/round.hpp"

namespace lockstep {

/// Runs both ranks' rounds of the fused selector as one grid, and waits for it. This is for
/// compute-sanitizer and Nsight Compute, which run one kernel at a time: under them two kernels
/// would never meet.
void run_both_ranks(CudaDevice& device, const std::array<Round, 2>& rounds, bool clusters);

}  // namespace lockstep
