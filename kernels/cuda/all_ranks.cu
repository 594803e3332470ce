#include "kernels/cuda/selector.hpp"

#include <vector>

#include "kernels/cuda/launch_plan.hpp"
#include "kernels/cuda/select.cuh"

namespace lockstep {
namespace {

struct AllJobs {
  SelectJob of_rank[kMaxRanks];
};

template <class AnyPolicy>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerSm)
    all_ranks_kernel(const __grid_constant__ AllJobs jobs) {
  run_job<true, true>(jobs.of_rank[blockIdx.y], AnyPolicy());
}

}  // namespace

void run_all_ranks(CudaDevice& device, std::span<const Round> rounds, bool copies_in_bulk) {
  // The grid has one width, which the widest shard decides.
  const Round* widest = rounds.data();
  for (const Round& round : rounds)
    widest = round.shard.width > widest->shard.width ? &round : widest;
  const auto ranks = static_cast<int>(rounds.size());
  const void* kernel = with_policy_for(ranks, [](auto policy) {
    return reinterpret_cast<const void*>(all_ranks_kernel<decltype(policy)>);
  });
  std::vector<LaunchPlan> plans;
  std::vector<DeviceArray<ShortlistEntry>> shortlists;
  AllJobs jobs;
  for (int rank = 0; rank < ranks; ++rank) {
    const Round& round = rounds[rank];
    shortlists.emplace_back(device, Shortlists::entries_for(round.shape, round.shard));
    jobs.of_rank[rank] = plans.emplace_back(device, kernel, copies_in_bulk, *widest, ranks)
                             .job(round, {shortlists.back().data(), round.shape.depth});
  }
  plans.front().launch({&jobs}, ranks);
  device.drain();
}

}  // namespace lockstep
