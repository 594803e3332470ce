#include "kernels/cuda/both_ranks.hpp"

#include "kernels/cuda/launch_plan.hpp"
#include "kernels/cuda/select.cuh"

namespace lockstep {
namespace {

struct BothJobs {
  SelectJob of_rank[2];
};

template <class Team>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerSm)
    both_ranks_kernel(const __grid_constant__ BothJobs jobs) {
  run_job<Witnessed<Team>, true>(jobs.of_rank[blockIdx.y]);
}

template <class Team>
void run(CudaDevice& device, const std::array<Round, 2>& rounds) {
  // The grid has one width, which the wider shard decides.
  const Round& wider = rounds[rounds[1].shard.width > rounds[0].shard.width ? 1 : 0];
  const auto* kernel = reinterpret_cast<const void*>(both_ranks_kernel<Team>);
  const LaunchPlan first(device, kernel, Team::kBlocks, wider, true);
  const LaunchPlan second(device, kernel, Team::kBlocks, wider, true);
  const BothJobs jobs{{first.job(rounds[0]), second.job(rounds[1])}};
  first.launch({&jobs}, 2);
  device.drain();
}

}  // namespace

void run_both_ranks(CudaDevice& device, const std::array<Round, 2>& rounds, bool clusters) {
  clusters ? run<ClusterTeam>(device, rounds) : run<BlockTeam>(device, rounds);
}

}  // namespace lockstep
