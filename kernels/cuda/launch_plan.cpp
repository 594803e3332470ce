#include "kernels/cuda/launch_plan.hpp"

#include <algorithm>

#include "base/cuda_error.hpp"
#include "base/error.hpp"

namespace lockstep {

LaunchPlan::LaunchPlan(CudaDevice& device, const void* kernel, int team_blocks, const Round& round,
                       bool shares_gpu)
    : device_(&device),
      kernel_(kernel),
      team_blocks_(team_blocks),
      grid_(fit(round, shares_gpu)),
      arrivals_(device, 1),
      orders_(device, round.shape.cells()),
      served_(device, grid_.servers) {
  load_kernel(kernel);
}

SelectJob LaunchPlan::job(const Round& round) const {
  return {.round = round,
          .book = {arrivals_.data(), orders_.data(), served_.data()},
          .teams = grid_.teams,
          .servers = grid_.servers,
          .first_position = 0,
          .end_position = round.shape.depth};
}

void LaunchPlan::launch(std::initializer_list<const void*> parameters, int copies) const {
  cudaLaunchAttribute cluster{};
  const auto config = configure(dim3(grid_.teams * team_blocks_ + grid_.servers, copies), cluster);
  LOCKSTEP_CUDA(cudaLaunchKernelExC(&config, kernel_, const_cast<void**>(parameters.begin())));
}

LaunchPlan::Grid LaunchPlan::fit(const Round& round, bool shares_gpu) const {
  // An eighth stays free, because two grids of clusters don't pack as well as one.
  const int room = resident_teams() * 7 / (shares_gpu ? 16 : 8);
  if (room < 2) throw MachineError("this GPU has too few multiprocessors for the selector");

  const int batch = round.shape.batch;
  const int most_teams = round.bias.rank == 0 ? room : room * 5 / 8;
  const int teams = divide_up(batch, divide_up(batch, most_teams));
  const int busy_warps = round.bias.panels * divide_up(batch, kRowsPerPass);
  const int serving_teams = divide_up(busy_warps, kBlockWarps * team_blocks_);
  return {teams, std::min(serving_teams, room - teams) * team_blocks_};
}

int LaunchPlan::resident_teams() const {
  int count = 0;
  if (team_blocks_ == 1) {
    LOCKSTEP_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel_, kBlockThreads, 0));
    return count * device_->attribute(cudaDevAttrMultiProcessorCount);
  }
  cudaLaunchAttribute cluster{};
  const auto config = configure(dim3(team_blocks_), cluster);
  LOCKSTEP_CUDA(cudaOccupancyMaxActiveClusters(&count, kernel_, &config));
  return count;
}

cudaLaunchConfig_t LaunchPlan::configure(dim3 blocks, cudaLaunchAttribute& cluster) const {
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {static_cast<unsigned>(team_blocks_), 1, 1};
  return {.gridDim = blocks,
          .blockDim = dim3(kBlockThreads),
          .stream = cuda_stream(*device_),
          .attrs = &cluster,
          .numAttrs = team_blocks_ > 1 ? 1U : 0U};
}

}  // namespace lockstep
