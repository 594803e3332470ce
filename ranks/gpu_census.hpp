#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/gpu.hpp"

namespace lockstep {

/// Whether the ranks have the same GPU. The list is by rank, and empty on the host.
inline bool shares_gpu(const std::vector<Gpu>& gpus) {
  return !gpus.empty() && gpus[0].uuid == gpus[1].uuid;
}

/// The GPUs that this process could use.
struct GpuCensus {
  std::vector<Gpu> gpus;
  std::string why_none;
  bool under_mps = false;  ///< A daemon that is not ours already serves them.

  [[nodiscard]] std::string to_text() const;
  static GpuCensus from_text(std::string_view text);
};

/// Asks the driver from a throw-away child, because CUDA attaches to MPS, or does not, for good
/// at a process's first call. Call it before MPI starts.
GpuCensus take_gpu_census();

}  // namespace lockstep
