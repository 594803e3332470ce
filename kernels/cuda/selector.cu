#include "kernels/cuda/selector.hpp"

#include <array>

#include "base/cuda_device.hpp"
#include "base/error.hpp"
#include "kernels/cuda/select.cuh"

namespace lockstep {
namespace {

__global__ void bias_kernel(const __grid_constant__ Bias bias, const BiasOrders orders) {
  __shared__ ChunkRing rings[kScorerWarps];
  __shared__ FactorStage stages[kScorerWarps];
  PanelReader reader(LaneCopier(), rings[warp_id()], bias);
  fill_orders(bias, orders, static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x), reader,
              stages[warp_id()]);
}

}  // namespace

KernelSet sound_kernels(int ranks) {
  KernelSet kernels = kernels_with<Policy>();
  kernels.fused = with_policy_for(ranks, [](auto policy) {
    return reinterpret_cast<const void*>(select_kernel<true, decltype(policy)>);
  });
  return kernels;
}

bool can_copy_in_bulk(const CudaDevice& /*device*/) {
  // The code decides, since a newer GPU can be running what was compiled for an older one.
  cudaFuncAttributes kernel{};
  LOCKSTEP_CUDA(cudaFuncGetAttributes(&kernel, bias_kernel));
  return kernel.ptxVersion >= 90;
}

CudaSelector::CudaSelector(CudaDevice& device, const SelectorOptions& options,
                           const CudaSelectorOptions& cuda)
    : Selector(device, options),
      gpu_(&device),
      cuda_(cuda),
      kernels_(options.faulty == nullptr ? sound_kernels(cuda.ranks) : faulty_kernels()),
      largest_depth_(options.largest.depth),
      shortlists_(device, Shortlists::entries_for(options.largest, options.shard)) {
  cuda_.copies_in_bulk = cuda.copies_in_bulk && can_copy_in_bulk(device);
}

void CudaSelector::prepare(Shape shape) {
  if (plans_.contains(shape)) return;
  load_kernel(kernels_.merge);
  plans_.emplace(shape, LaunchPlan(*gpu_, cuda_.carried ? kernels_.propose : kernels_.fused,
                                   cuda_.copies_in_bulk, round(shape), cuda_.ranks_on_gpu));
}

void CudaSelector::reset() {
  Selector::reset();
  shortlists_.clear();  // One that came after its wait had run out is still there.
}

void CudaSelector::run(const Round& round, const Carry& carry) {
  const auto found = plans_.find(round.shape);
  if (found == plans_.end() || round.mail.carried != cuda_.carried ||
      round.mail.peers != cuda_.ranks - 1) {
    throw UsageError("the selector was not prepared for this shape, group and kind of link");
  }
  const LaunchPlan& plan = found->second;
  SelectJob job = plan.job(round, {shortlists_.data(), largest_depth_});
  const Policy sound;
  const void* policy = faulty() == nullptr ? static_cast<const void*>(&sound) : faulty();
  if (!cuda_.carried) return plan.launch({&job, policy});

  for (int position = 0; position < round.shape.depth; ++position) {
    job.first_position = position;
    job.end_position = position + 1;
    plan.launch({&job, policy});
    carry();
    std::array<const void*, 3> parameters{&round, &position, policy};
    LOCKSTEP_CUDA(cudaLaunchKernel(kernels_.merge, round.shape.batch, kWarpThreads,
                                   const_cast<void**>(parameters.data()), 0, cuda_stream(*gpu_)));
  }
}

void compute_bias_on_gpu(Device& device, const Bias& bias, const std::int32_t* tokens, int count,
                         Bf16* rows) {
  const int blocks = divide_up(bias.panels * divide_up(count, kRowsPerPass), kScorerWarps);
  bias_kernel<<<blocks, kScorers, 0, cuda_stream(device)>>>(bias, {tokens, nullptr, count, rows});
  LOCKSTEP_CUDA(cudaGetLastError());
}

}  // namespace lockstep
