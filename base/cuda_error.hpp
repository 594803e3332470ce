#pragma once

#include <cuda_runtime_api.h>

/// Throws a MachineError, or a DeviceFault, that names the call, its place and CUDA's error.
#define LOCKSTEP_CUDA(call)                                            \
  do {                                                                 \
    if (const cudaError_t status = (call); status != cudaSuccess) {    \
      ::lockstep::throw_cuda_error(status, #call, __FILE__, __LINE__); \
    }                                                                  \
  } while (false)

namespace lockstep {

[[noreturn]] void throw_cuda_error(cudaError_t status, const char* call, const char* file,
                                   int line);

}  // namespace lockstep
