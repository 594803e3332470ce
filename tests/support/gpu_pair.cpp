#include "tests/support/gpu_pair.hpp"

#include "kernels/cuda/both_ranks.hpp"
#include "kernels/cuda/selector.hpp"

namespace lockstep::test {

Platform gpu_platform(bool clusters, bool carried) {
  return {[] { return std::make_unique<CudaDevice>(0); }, gpu_feeder, compute_bias_on_gpu,
          [=](Device& device, const SelectorOptions& options) {
            return std::make_unique<CudaSelector>(dynamic_cast<CudaDevice&>(device), options,
                                                  CudaSelectorOptions{clusters, true, carried});
          }};
}

Picks run_as_one_kernel(const Case& of, bool clusters, std::uint64_t first_epoch) {
  const Platform platform = gpu_platform(clusters, false);
  std::array ranks{LocalRank(platform, of, 0, first_epoch),
                   LocalRank(platform, of, 1, first_epoch)};
  auto& gpu = dynamic_cast<CudaDevice&>(*ranks[0].device);
  for (std::int64_t round = 0; round < of.rounds; ++round) {
    const Shape shape = of.shapes[of.shape_of(round)];
    const auto round_of = [&](LocalRank& own, LocalRank& peer) {
      Round view = own.selector->round(shape);
      view.inputs = own.feed.fill(round);
      view.mail = {own.inbox.data(), peer.inbox.data()};
      own.device->drain();
      return view;
    };
    run_both_ranks(gpu, {round_of(ranks[0], ranks[1]), round_of(ranks[1], ranks[0])},
                   clusters && has_clusters(gpu));
    for (LocalRank& rank : ranks) read_picks(rank.selector->outputs(), shape, rank.picks);
  }
  expect_same_picks(ranks[0].picks, ranks[1].picks);
  return ranks[0].picks;
}

}  // namespace lockstep::test
