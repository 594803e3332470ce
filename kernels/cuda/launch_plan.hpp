#pragma once

#include <cuda_runtime_api.h>

#include <initializer_list>

#include "base/cuda_device.hpp"
#include "kernels/cuda/geometry.hpp"

namespace lockstep {

/// The selector's kernels for one policy, which is the last parameter of each.
struct KernelSet {
  const void* fused;
  const void* propose;  ///< This and the next are for carried mail.
  const void* merge;
};

KernelSet sound_kernels(int ranks);
KernelSet faulty_kernels();

/// The grid for one kernel and shape, and the memory through which its blocks order bias rows.
///
/// Leaders wait for workers and for the peers' leaders, so every block must be resident at once,
/// beside those of the other ranks on this GPU. The grid is sized for that, and loops.
class LaunchPlan {
 public:
  /// Loads the kernel.
  LaunchPlan(CudaDevice& device, const void* kernel, bool copies_in_bulk, const Round& round,
             int ranks_on_gpu);

  /// The job for all of a round's positions.
  [[nodiscard]] SelectJob job(const Round& round, const Shortlists& shortlists) const;

  /// The grid is repeated `copies` times along y.
  void launch(std::initializer_list<const void*> parameters, int copies = 1) const;

 private:
  struct Grid {
    int leaders;
    int workers;
  };

  [[nodiscard]] Grid fit(const Round& round, int ranks_on_gpu) const;
  /// How many find room for certain, in whatever order the blocks of several grids arrive.
  [[nodiscard]] int resident_blocks() const;

  CudaDevice* device_;
  const void* kernel_;
  bool copies_in_bulk_;
  Grid grid_;
  float kept_share_;
  DeviceArray<std::uint64_t> stamps_used_;
  DeviceArray<std::uint64_t> orders_;
  DeviceArray<std::uint64_t> served_;
};

}  // namespace lockstep
