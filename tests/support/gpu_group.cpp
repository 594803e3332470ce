#include "tests/support/gpu_group.hpp"

#include "kernels/cuda/selector.hpp"

namespace lockstep::test {

Platform gpu_platform(bool in_bulk, bool carried) {
  return {[] { return std::make_unique<CudaDevice>(0); }, gpu_feeder, compute_bias_on_gpu,
          [=](Device& device, const SelectorOptions& options, int ranks) {
            return std::make_unique<CudaSelector>(
                dynamic_cast<CudaDevice&>(device), options,
                CudaSelectorOptions{in_bulk, ranks, ranks, carried});
          }};
}

Picks run_as_one_kernel(const Case& of, bool in_bulk, std::uint64_t first_epoch) {
  auto ranks = make_local_group(gpu_platform(in_bulk, false), of, false, first_epoch);
  auto& gpu = dynamic_cast<CudaDevice&>(*ranks[0].device);
  for (std::int64_t round = 0; round < of.rounds; ++round) {
    const Shape shape = of.shapes[of.shape_of(round)];
    std::vector<Round> views;
    for (LocalRank& rank : ranks) {
      Round& view = views.emplace_back(rank.selector->round(shape));
      view.inputs = rank.feed.fill(round);
      view.mail = rank.mail.view(shape.batch);
      rank.device->drain();
    }
    run_all_ranks(gpu, views, in_bulk && can_copy_in_bulk(gpu));
    for (LocalRank& rank : ranks) read_picks(rank.selector->outputs(), shape, rank.picks);
  }
  return common_picks(ranks);
}

}  // namespace lockstep::test
