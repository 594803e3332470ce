#include <gtest/gtest.h>

#include "kernels/cuda/selector.hpp"
#include "kernels/cuda/unfused.hpp"
#include "kernels/sampling.hpp"
#include "rig/workloads/case.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/gpu.hpp"
#include "tests/support/gpu_group.hpp"

namespace lockstep::test {
namespace {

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
  for (const bool in_bulk : {true, false}) {
    SCOPED_TRACE(in_bulk ? "copying in bulk" : "copying by lanes");
    expect_same_picks(expected, run_as_one_kernel(of, in_bulk));
    SCOPED_TRACE("with carried mail");
    expect_same_picks(expected, run_local_group(gpu_platform(in_bulk, true), of, true));
  }
  SCOPED_TRACE("unfused");
  expect_same_picks(expected, unfused_picks(of));
}

TEST(Divider, IsExactWithinItsLimits) {
  for (int divisor = 1; divisor <= 256; ++divisor) {
    for (int dividend = 0; dividend < 4096; ++dividend)
      ASSERT_EQ(Divider::by(divisor).quotient(dividend), dividend / divisor);
  }
}

using CudaSelectors = NeedsGpu;

TEST_F(CudaSelectors, GiveTheKnownAnswers) {
  for (const std::string& name : vector_names()) {
    SCOPED_TRACE(name);
    for (const Split& split : splits_to_try(vector_case(name).vocab_size)) {
      expect_all_give(saved_picks(vector_answer(name)), vector_case(name, split));
    }
  }
}

TEST_F(CudaSelectors, AgreeWithTheHostAndTheOracleOnRandomShapes) {
  for (std::uint64_t seed = 0; seed < 140 && !HasFailure(); ++seed) {
    const int ranks = seed / 2 < kMaxRanks ? 1 + static_cast<int>(seed / 2) : 2;
    const Case of = random_case(seed, 4'000'000, ranks);
    const Picks expected = oracle_picks(of);
    expect_same_picks(expected, run_local_group(host_platform(), of, false));
    expect_all_give(expected, of);
  }
}

TEST_F(CudaSelectors, FindWhatOnlyTheBiasRaises) {
  for (const Case& of : cases_that_the_bias_decides()) expect_all_give(oracle_picks(of), of);
}

TEST_F(CudaSelectors, ReachTheLimitsOfTheContract) {
  const std::vector<CaseOptions> limits{
      {.workloads = {"model"},
       .batches = {2},
       .splits = {Split{{1}}},
       .vocab_size = kMaxVocab,
       .markov_rank = 3},
      {.workloads = {"sorted"},
       .batches = {2},
       .splits = {Split{{kMaxVocab - 1}}},
       .vocab_size = kMaxVocab},
      {.workloads = {"uncached"}, .batches = {kMaxBatch}, .depths = {kMaxDepth}, .vocab_size = 777},
      {.workloads = {"uncached"},
       .batches = {kMaxBatch},
       .depths = {kMaxDepth},
       .splits = {Split::even(777, kMaxRanks)},
       .vocab_size = 777},
      {.workloads = {"model"}, .batches = {9}, .vocab_size = 20000, .markov_rank = kMaxMarkovRank},
  };
  for (CaseOptions options : limits) {
    options.rounds = 2;
    const Case of = case_of(options);
    expect_all_give(oracle_picks(of), of);
  }
}

// The kernel draws by rough weights unless the ticket is near the boundary between two ids.
TEST_F(CudaSelectors, DrawExactlyAtAndAroundEveryBoundary) {
  Case of = case_of({.workloads = {"model"},
                     .batches = {30},
                     .depths = {1},
                     .vocab_size = 200,
                     .markov_rank = 0,
                     .rounds = 1});
  const Picks picks = oracle_picks(of);
  RoundInputs inputs = of.inputs(0);
  for (std::size_t row = 0; row < picks.size(); ++row) {
    constexpr std::array<std::int64_t, 6> kOffsets{-1, 0, -1, 0, -260, 260};
    const std::int64_t offset = kOffsets.at(row % kOffsets.size());
    std::vector<std::int64_t> wanted;
    std::int64_t boundary = 0;
    for (const float share : picks[row].q) {
      boundary += static_cast<std::int64_t>(share * kTickets);
      wanted.push_back(boundary + offset);
    }
    RowInputs& given = inputs.rows[row];
    while (!std::ranges::binary_search(
        wanted, winning_ticket({given.seed, given.round, given.first_position}, 0))) {
      ++given.seed;
    }
  }
  of.source = DerivedSource::of([inputs, keep_alive = of.source](auto...) { return inputs; });
  expect_all_give(oracle_picks(of), of);
}

TEST_F(CudaSelectors, CrossTheWrapOfTheTagAndOfTheEpoch) {
  const Case of = case_of({.workloads = {"switching"}, .vocab_size = 300, .rounds = 12});
  for (const std::uint64_t first_epoch : {kTagMask - 20, ~std::uint64_t{20}}) {
    expect_same_picks(oracle_picks(of), run_as_one_kernel(of, true, first_epoch));
  }
}

TEST_F(CudaSelectors, TurnEveryRowStickyAndSayFarewellToAbsentPeers) {
  const Case of = case_of({.workloads = {"model"},
                           .batches = {40},
                           .splits = {Split::even(3000, 3)},
                           .vocab_size = 3000,
                           .rounds = 50});
  Platform platform = gpu_platform(true, false);
  platform.make_selector = [make = platform.make_selector](Device& device, SelectorOptions options,
                                                           int ranks) {
    options.patience = std::chrono::milliseconds(100);
    return make(device, options, ranks);
  };
  std::vector<LocalRank> ranks = make_local_group(platform, of, false, 7);
  LocalRank& alone = ranks.front();
  const Shape shape = of.shapes.front();
  for (std::int64_t round = 0; round < of.rounds; ++round) {
    alone.selector->enqueue(shape, alone.feed.fill(round), alone.mail.view(shape.batch));
  }
  const Round view = alone.selector->round(shape);
  std::vector<std::uint32_t> sticky(shape.batch);
  Stall stall;
  alone.device->download(sticky.data(), view.state.sticky, sticky.size() * sizeof(sticky[0]));
  alone.device->download(&stall, view.patience.stall, sizeof(stall));
  EXPECT_EQ(sticky, std::vector(shape.batch, kStickyExchange));
  EXPECT_EQ(stall.awaited, 7);
  EXPECT_EQ(stall.sender, 1);
  for (const int rank : {1, 2}) {
    std::vector<Word> words(mailbox_words(shape.batch));
    alone.device->download(words.data(), ranks[rank].mail.view(shape.batch).with[0].inbox,
                           words.size() * sizeof(Word));
    EXPECT_EQ(words, std::vector(words.size(), kFarewell));
  }
}

// Small enough for compute-sanitizer, and yet through every path: hits and misses, several rows a
// leader, several spans, panels in doubt, lists that overflow, a short shard, padding and invalid
// rows, and each way to collect.
TEST_F(CudaSelectors, TakeEveryPath) {
  const std::vector<CaseOptions> paths{
      {.workloads = {"padding-rows"}, .batches = {6}, .splits = {Split{{13}}}, .vocab_size = 900},
      {.workloads = {"ties"}, .batches = {200}, .vocab_size = 100},
      {.workloads = {"model"}, .batches = {3}, .splits = {Split{{1, 150}}}, .vocab_size = 200},
      {.workloads = {"ties"}, .batches = {2}, .splits = {Split::even(400, 10)}, .vocab_size = 400},
      {.workloads = {"striped"}, .batches = {1}, .splits = {Split{{66001}}}, .vocab_size = 70000},
  };
  for (CaseOptions options : paths) {
    options.depths = {2};
    options.markov_rank = 19;
    options.rounds = 2;
    const Case of = case_of(options);
    expect_all_give(oracle_picks(of), of);
  }
  const Case in_doubt = biased_case("flat", 40'001, 1);
  expect_all_give(oracle_picks(in_doubt), in_doubt);
  expect_all_give(saved_picks(vector_answer("invalid-bias")), vector_case("invalid-bias", {{30}}));
}

}  // namespace
}  // namespace lockstep::test
