#include "kernels/cuda/select.cuh"
#include "kernels/faults/faulty_conduct.hpp"

namespace lockstep {

KernelSet faulty_kernels() { return kernels_with<FaultyConduct>(); }

}  // namespace lockstep
