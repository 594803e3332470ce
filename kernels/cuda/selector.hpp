#pragma once

#include <map>

#include <span>
#include "base/cuda_device.hpp"
#include "kernels/cuda/launch_plan.hpp"
#include "kernels/row.hpp"
#include "kernels/selector.hpp"

namespace lockstep {

struct CudaSelectorOptions {
  bool copies_in_bulk = true;  ///< If the GPU can.
  int ranks = kDefaultRanks;
  int ranks_on_gpu = 1;  ///< This one included. Each takes an equal part of the GPU.
  bool carried = false;  ///< The mailboxes will be.
};

/// Whether the kernels can use the copy engine that came with Hopper. The device must be current.
[[nodiscard]] bool can_copy_in_bulk(const CudaDevice& device);

/// The selector on a GPU. A round is one kernel, or two a position if a link carries the mail.
class CudaSelector final : public Selector {
 public:
  CudaSelector(CudaDevice& device, const SelectorOptions& options, const CudaSelectorOptions& cuda);

  void prepare(Shape shape) override;
  void reset() override;

 private:
  void run(const Round& round, const Carry& carry) override;

  CudaDevice* gpu_;
  CudaSelectorOptions cuda_;
  KernelSet kernels_;
  int largest_depth_;
  DeviceArray<ShortlistEntry> shortlists_;
  std::map<Shape, LaunchPlan> plans_;
};

/// The GPU's ComputeBias.
void compute_bias_on_gpu(Device& device, const Bias& bias, const std::int32_t* tokens, int count,
                         Bf16* rows);

/// Runs all ranks' rounds of the fused selector as one grid, and waits for it. This is for
/// compute-sanitizer and Nsight Compute, which run one kernel at a time: under them the ranks'
/// kernels would never meet.
void run_all_ranks(CudaDevice& device, std::span<const Round> rounds, bool copies_in_bulk);

}  // namespace lockstep
