#include "kernels/cuda/selector.hpp"

#include "base/cuda_error.hpp"
#include "base/error.hpp"
#include "kernels/cuda/select.cuh"

namespace lockstep {
namespace {

/// Finishes a position whose mail a link has carried. Each row has a block of one warp.
__global__ void merge_kernel(const __grid_constant__ Round round, int position) {
  __shared__ MergeScratch scratch;
  WarpPort port(round.patience);
  Row row = load_row(round, static_cast<int>(blockIdx.x), position);
  const Candidate mine = unseal(slot_in(round.mail.outbox, row.index, row.epoch)[lane_id()]);
  WarpProposal theirs{kNoCandidate};
  receive(port, round, row, theirs);
  draw_ticket(row, position, scratch);
  const Choice choice = merge(round, row, mine, theirs.value, scratch);
  write_outputs(round, row, position, choice);
  __syncwarp();
  if (lane_id() == 0) store_row(round, row);
}

__global__ void bias_kernel(const __grid_constant__ Bias bias, const BiasOrders orders) {
  fill_orders(bias, orders, static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x));
}

template <class Team>
LaunchPlan plan_for(CudaDevice& gpu, const Round& round, const CudaSelectorOptions& cuda) {
  const auto kernel = cuda.carried ? select_kernel<Team, false> : select_kernel<Team, true>;
  return {gpu, reinterpret_cast<const void*>(kernel), Team::kBlocks, round, cuda.shares_gpu};
}

}  // namespace

bool has_clusters(const CudaDevice& device) {
  // A GPU that has them can still be running code that was compiled for an older one.
  cudaFuncAttributes kernel{};
  LOCKSTEP_CUDA(cudaFuncGetAttributes(&kernel, merge_kernel));
  return device.attribute(cudaDevAttrClusterLaunch) != 0 && kernel.ptxVersion >= 90;
}

CudaSelector::CudaSelector(CudaDevice& device, const SelectorOptions& options,
                           const CudaSelectorOptions& cuda)
    : Selector(device, options), gpu_(&device), cuda_(cuda) {
  cuda_.clusters = cuda.clusters && has_clusters(device);
}

void CudaSelector::prepare(Shape shape) {
  if (plans_.contains(shape)) return;
  load_kernel(merge_kernel);
  plans_.emplace(shape, cuda_.clusters ? plan_for<ClusterTeam>(*gpu_, round(shape), cuda_)
                                       : plan_for<BlockTeam>(*gpu_, round(shape), cuda_));
}

void CudaSelector::run(const Round& round, const Carry& carry) {
  const auto found = plans_.find(round.shape);
  if (found == plans_.end() || round.mail.carried != cuda_.carried) {
    throw UsageError("the selector was not prepared for this shape and kind of link");
  }
  const LaunchPlan& plan = found->second;
  SelectJob job = plan.job(round);
  if (!cuda_.carried) return plan.launch(&job);

  for (int position = 0; position < round.shape.depth; ++position) {
    job.first_position = position;
    job.end_position = position + 1;
    plan.launch(&job);
    carry();
    merge_kernel<<<round.shape.batch, kWarpThreads, 0, cuda_stream(*gpu_)>>>(round, position);
    LOCKSTEP_CUDA(cudaGetLastError());
  }
}

void compute_bias_on_gpu(Device& device, const Bias& bias, const std::int32_t* tokens, int count,
                         Bf16* rows) {
  const int blocks = divide_up(bias.panels * divide_up(count, kRowsPerPass), kBlockWarps);
  bias_kernel<<<blocks, kBlockThreads, 0, cuda_stream(device)>>>(bias,
                                                                 {tokens, nullptr, count, rows});
  LOCKSTEP_CUDA(cudaGetLastError());
}

}  // namespace lockstep
