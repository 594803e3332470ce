#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct Gpu {
  std::string uuid;  ///< As CUDA_VISIBLE_DEVICES takes it.
  std::string name;
};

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

std::string format_uuid(std::span<const std::byte, 16> bytes);

}  // namespace lockstep
