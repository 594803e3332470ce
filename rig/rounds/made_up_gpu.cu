#include "rig/rounds/feed.hpp"

#include <algorithm>

#include "base/cuda_device.hpp"
#include "rig/rounds/made_up.cuh"

namespace lockstep {
namespace {

/// As many positions as fit among a kernel's parameters, which saves an upload and its wait.
struct RemakeJob {
  static constexpr std::size_t kMost = 240;

  LogitRecipe recipe;
  Bf16* out;
  int stride;
  struct {
    std::int64_t round;
    int row;
    int position;
  } places[kMost];
};

__global__ void __launch_bounds__(kLogitThreads)
    remake_kernel(const __grid_constant__ RemakeJob job) {
  const auto [round, row, position] = job.places[blockIdx.y];
  LogitStretch{static_cast<std::uint64_t>(round),
               row,
               position,
               true,
               0,
               job.stride,
               job.out + std::size_t{blockIdx.y} * job.stride}
      .fill(job.recipe);
}

}  // namespace

SupportProver::MakeLogits made_up_logits_on_gpu(Device& device, const LogitRecipe& recipe) {
  return [&device, recipe](std::span<ClaimedSupport* const> claims, Bf16* out, int stride) {
    for (std::size_t first = 0; first < claims.size(); first += RemakeJob::kMost) {
      const auto some = claims.subspan(first, std::min(RemakeJob::kMost, claims.size() - first));
      RemakeJob job{recipe, out + first * stride, stride};
      for (std::size_t at = 0; at < some.size(); ++at) {
        job.places[at] = {some[at]->round, some[at]->row, some[at]->position};
      }
      const dim3 blocks(divide_up(blocks_for_logits(stride), 8), some.size());
      remake_kernel<<<blocks, kLogitThreads, 0, cuda_stream(device)>>>(job);
      LOCKSTEP_CUDA(cudaGetLastError());
    }
  };
}

}  // namespace lockstep
