#include <gtest/gtest.h>

#include "kernels/cuda/both_ranks.hpp"
#include "kernels/cuda/selector.hpp"
#include "kernels/cuda/unfused.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/gpu.hpp"

namespace lockstep::test {
namespace {

Platform gpu_platform(bool clusters, bool carried) {
  return {[] { return std::make_unique<CudaDevice>(0); }, gpu_feeder, compute_bias_on_gpu,
          [=](Device& device, const SelectorOptions& options) {
            return std::make_unique<CudaSelector>(dynamic_cast<CudaDevice&>(device), options,
                                                  CudaSelectorOptions{clusters, true, carried});
          }};
}

Picks fused_picks(const Case& of, bool clusters, std::uint64_t first_epoch = 1) {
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

Picks unfused_picks(const Case& of) {
  CudaDevice gpu(0);
  RoundFeed feed(gpu, gpu_feeder(), of, 0, of.columns);
  UnfusedSelector selector(gpu, of.vocab_size, of.largest(), *of.markov);
  Picks picks;
  for (std::int64_t round = 0; round < of.rounds; ++round) {
    const Shape shape = of.shapes[of.shape_of(round)];
    selector.enqueue(shape, feed.fill(round));
    read_picks(selector.outputs(), shape, picks);
  }
  return picks;
}

void expect_all_give(const Picks& expected, const Case& of) {
  SCOPED_TRACE(describe(of));
  for (const bool clusters : {true, false}) {
    SCOPED_TRACE(clusters ? "with clusters" : "without clusters");
    expect_same_picks(expected, fused_picks(of, clusters));
    SCOPED_TRACE("with carried mail");
    expect_same_picks(expected, run_local_pair(gpu_platform(clusters, true), of, true));
  }
  SCOPED_TRACE("unfused");
  expect_same_picks(expected, unfused_picks(of));
}

using CudaSelectors = NeedsGpu;

TEST_F(CudaSelectors, GiveTheKnownAnswers) {
  for (const std::string& name : vector_names()) {
    SCOPED_TRACE(name);
    for (const int split : splits_to_try(vector_case(name).vocab_size)) {
      expect_all_give(saved_picks(vector_answer(name)), vector_case(name, split));
    }
  }
}

TEST_F(CudaSelectors, AgreeWithTheHostAndTheOracleOnRandomShapes) {
  for (std::uint64_t seed = 0; seed < 140 && !HasFailure(); ++seed) {
    const Case of = random_case(seed, 4'000'000);
    const Picks expected = oracle_picks(of);
    expect_same_picks(expected, run_local_pair(host_platform(), of, false));
    expect_all_give(expected, of);
  }
}

TEST_F(CudaSelectors, ReachTheLimitsOfTheContract) {
  const std::vector<RunOptions> limits{
      {.workloads = {"model"},
       .batches = {2},
       .splits = {1},
       .vocab_size = kMaxVocab,
       .markov_rank = 3},
      {.workloads = {"sorted"}, .batches = {2}, .splits = {kMaxVocab - 1}, .vocab_size = kMaxVocab},
      {.workloads = {"uncached"}, .batches = {kMaxBatch}, .depths = {kMaxDepth}, .vocab_size = 777},
      {.workloads = {"model"}, .batches = {9}, .vocab_size = 20000, .markov_rank = kMaxMarkovRank},
  };
  for (RunOptions options : limits) {
    options.rounds = 2;
    const Case of = case_of(options);
    expect_all_give(oracle_picks(of), of);
  }
}

TEST_F(CudaSelectors, CrossTheWrapOfTheTagAndOfTheEpoch) {
  const Case of = case_of({.workloads = {"switching"}, .vocab_size = 300, .rounds = 12});
  for (const std::uint64_t first_epoch : {kTagMask - 20, ~std::uint64_t{20}}) {
    expect_same_picks(oracle_picks(of), fused_picks(of, true, first_epoch));
  }
}

TEST_F(CudaSelectors, TurnEveryRowStickyAndSayFarewellToAnAbsentPeer) {
  const Case of =
      case_of({.workloads = {"model"}, .batches = {40}, .vocab_size = 3000, .rounds = 50});
  Platform platform = gpu_platform(true, false);
  platform.make_selector = [make = platform.make_selector](Device& device,
                                                           SelectorOptions options) {
    options.patience = std::chrono::milliseconds(100);
    return make(device, options);
  };
  LocalRank alone(platform, of, 0, 7);
  const Shape shape = of.shapes.front();
  for (std::int64_t round = 0; round < of.rounds; ++round) {
    alone.selector->enqueue(shape, alone.feed.fill(round),
                            {alone.inbox.data(), alone.outbox.data()});
  }
  const Round view = alone.selector->round(shape);
  std::vector<std::uint32_t> sticky(shape.batch);
  Stall stall;
  alone.device->download(sticky.data(), view.state.sticky, sticky.size() * sizeof(sticky[0]));
  alone.device->download(&stall, view.patience.stall, sizeof(stall));
  EXPECT_EQ(sticky, std::vector(shape.batch, kStickyExchange));
  EXPECT_EQ(stall.awaited, 7);
  EXPECT_EQ(alone.outbox.download(), std::vector(alone.outbox.size(), kFarewell));
}

// Small enough for compute-sanitizer, and yet through every path: hits and misses, several rows
// a team, several tiles, a pool that overflows, a short shard, and padding and invalid rows.
TEST_F(CudaSelectors, TakeEveryPath) {
  const std::vector<RunOptions> paths{
      {.workloads = {"padding-rows"}, .batches = {6}, .splits = {13}, .vocab_size = 900},
      {.workloads = {"ties"}, .batches = {70}, .vocab_size = 100},
      {.workloads = {"striped"}, .batches = {1}, .splits = {66001}, .vocab_size = 70000},
  };
  for (RunOptions options : paths) {
    options.depths = {2};
    options.markov_rank = 19;
    options.rounds = 2;
    const Case of = case_of(options);
    expect_all_give(oracle_picks(of), of);
  }
  expect_all_give(saved_picks(vector_answer("invalid-bias")), vector_case("invalid-bias", 30));
}

}  // namespace
}  // namespace lockstep::test
