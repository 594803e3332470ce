#include "kernels/cuda/launch_plan.hpp"

#include <algorithm>

#include "base/cuda_device.hpp"
#include "base/error.hpp"

namespace lockstep {
namespace {

/// A line takes room in both halves of L2, so under half of its size can be counted on.
float share_that_stays(const CudaDevice& device, const Bias& bias, int ranks_on_gpu) {
  const double room = 0.45 * device.attribute(cudaDevAttrL2CacheSize) / ranks_on_gpu;
  const auto bytes = static_cast<double>(bias.columns() * bias.rank * sizeof(Bf16));
  return static_cast<float>(room / std::max(room, bytes));
}

}  // namespace

LaunchPlan::LaunchPlan(CudaDevice& device, const void* kernel, bool copies_in_bulk,
                       const Round& round, int ranks_on_gpu)
    : device_(&device),
      kernel_(kernel),
      copies_in_bulk_(copies_in_bulk),
      grid_(fit(round, ranks_on_gpu)),
      kept_share_(share_that_stays(device, round.bias, ranks_on_gpu)),
      stamps_used_(device, grid_.leaders + grid_.workers),
      orders_(device, round.shape.cells()),
      served_(device, grid_.workers) {
  load_kernel(kernel);
}

SelectJob LaunchPlan::job(const Round& round, const Shortlists& shortlists) const {
  SelectJob job = SelectJob::of(round, grid_.leaders, grid_.workers);
  job.shortlists = shortlists;
  job.book = {stamps_used_.data(), orders_.data(), served_.data()};
  job.copies_in_bulk = copies_in_bulk_;
  job.kept_share = kept_share_;
  return job;
}

void LaunchPlan::launch(std::initializer_list<const void*> parameters, int copies) const {
  LOCKSTEP_CUDA(cudaLaunchKernel(kernel_, dim3(grid_.leaders + grid_.workers, copies),
                                 kBlockThreads, const_cast<void**>(parameters.begin()), 0,
                                 cuda_stream(*device_)));
}

LaunchPlan::Grid LaunchPlan::fit(const Round& round, int ranks_on_gpu) const {
  const int room = resident_blocks() / ranks_on_gpu;
  const int batch = round.shape.batch;
  const int fewest_leaders = divide_up(batch, kMostRowsLed);
  if (fewest_leaders >= room) {
    throw MachineError(
        "this GPU has too few multiprocessors for the selector; put fewer ranks on it");
  }
  // A leader takes about as long over a span as a worker over one of its tiles.
  const Tiling tiling = Tiling::of(round.shard);
  const int most_leaders =
      std::max(room / std::min(tiling.tiles + 1, kScorerWarps), fewest_leaders);
  const int leaders = divide_up(batch, divide_up(batch, most_leaders));
  const int tiles = static_cast<int>(round.shape.cells()) * tiling.shard_tiles();
  const int busy_warps = round.bias.panels * divide_up(batch, kRowsPerPass);
  return {leaders, std::min(std::max(tiles, divide_up(busy_warps, kScorerWarps)), room - leaders)};
}

int LaunchPlan::resident_blocks() const {
  const int sms = device_->attribute(cudaDevAttrMultiProcessorCount);
  int per_sm = 0;
  LOCKSTEP_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, kernel_, kBlockThreads, 0));
  // Three blocks take nearly all of an SM's registers. One that starts beside other kernels' blocks
  // leaves gaps when those end, which can cost the SM a place.
  return per_sm >= 3 ? sms * (per_sm - 1) : sms * per_sm * 7 / 8;
}

}  // namespace lockstep
