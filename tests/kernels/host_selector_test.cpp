#include <gtest/gtest.h>

#include <atomic>

#include "kernels/host/selector.hpp"
#include "kernels/sampling.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

TEST(HostSelector, GivesTheKnownAnswers) {
  for (const std::string& name : vector_names()) {
    for (const Split& split : splits_to_try(vector_case(name).vocab_size)) {
      SCOPED_TRACE(name + " at split " + split.to_text());
      for (const bool carried : {false, true}) {
        expect_same_picks(saved_picks(vector_answer(name)),
                          run_local_group(host_platform(), vector_case(name, split), carried));
      }
    }
  }
}

TEST(HostSelector, AgreesWithTheOracleOnRandomShapes) {
  for (std::uint64_t seed = 0; seed < 140 && !HasFailure(); ++seed) {
    // A large group is slow on few cores, so each size comes once on each kind of link.
    const int ranks = seed / 2 < kMaxRanks ? 1 + static_cast<int>(seed / 2) : 2;
    const Case of = random_case(seed, 400'000, ranks);
    SCOPED_TRACE(describe(of));
    expect_same_picks(oracle_picks(of), run_local_group(host_platform(), of, seed % 2 == 0));
  }
}

TEST(HostSelector, FindsWhatOnlyTheBiasRaises) {
  for (const Case& of : cases_that_the_bias_decides()) {
    SCOPED_TRACE(describe(of));
    expect_same_picks(oracle_picks(of), run_local_group(host_platform(), of, false));
  }
}

TEST(HostSelector, CrossesTheWrapOfTheTagAndOfTheEpoch) {
  const Case of = case_of({.workloads = {"switching"}, .vocab_size = 300, .rounds = 12});
  for (const std::uint64_t first_epoch : {std::uint64_t{0}, kTagMask - 20, ~std::uint64_t{20}}) {
    expect_same_picks(oracle_picks(of), run_local_group(host_platform(), of, false, first_epoch));
  }
}

TEST(HostSelector, LeavesAPaddingRowAloneUntilItIsLiveEvenIfItsExchangeFailed) {
  const Case of = case_of({.workloads = {"flat"}, .batches = {2}, .depths = {3}, .vocab_size = 64});
  LocalRank alone(host_platform(), of, 0, true, 1);
  const Shape shape = of.shapes.front();
  const Round view = alone.selector->round(shape);
  const auto run_without_peer = [&](std::int32_t live_rows) {
    Inputs inputs = alone.feed.fill(0);
    inputs.live_rows = &live_rows;
    alone.selector->enqueue(shape, inputs, alone.mail.view(shape.batch), [] {});
    return alone.selector->outputs().error.download();
  };
  EXPECT_EQ(run_without_peer(1), (std::vector{1, 1, 1, 0, 0, 0}));
  EXPECT_EQ(view.state.sticky[0], kStickyExchange);
  EXPECT_EQ(view.state.sticky[1], 0);
  EXPECT_EQ(run_without_peer(2), (std::vector{1, 1, 1, 1, 1, 1}));
  EXPECT_EQ(view.state.sticky[1], kStickyExchange);
  EXPECT_EQ(view.state.epoch[1], 7);
}

TEST(HostSelector, MakesARowInvalidWhoseTemperatureOrAnchorIsOutOfRange) {
  // Live rows that have the inputs of padding rows, but for their logits.
  class Spoiled final : public Source {
   public:
    explicit Spoiled(std::shared_ptr<const Source> sound) : sound_(std::move(sound)) {}
    [[nodiscard]] RoundInputs round(std::int64_t round, Shape shape) const override {
      RoundInputs inputs = sound_->round(round, shape);
      inputs.rows[0].temperature = 1e-7F;
      inputs.rows[1].anchor = 64;
      return inputs;
    }
    [[nodiscard]] std::optional<LogitRecipe> recipe() const override { return sound_->recipe(); }

   private:
    std::shared_ptr<const Source> sound_;
  };
  Case of = case_of(
      {.workloads = {"model"}, .batches = {3}, .depths = {1}, .vocab_size = 64, .rounds = 1});
  of.source = std::make_shared<Spoiled>(of.source);
  const Picks picks = run_local_group(host_platform(), of, false);
  expect_same_picks(oracle_picks(of), picks);
  EXPECT_EQ((std::vector{picks[0].error, picks[1].error, picks[2].error}),
            (std::vector<std::int64_t>{1, 1, 0}));
}

TEST(HostSelector, ReportsProgressWithinARound) {
  const Case of = case_of({.workloads = {"flat"}, .batches = {3}, .vocab_size = 64, .rounds = 1});
  std::atomic<int> reports = 0;
  Platform platform = host_platform();
  platform.make_selector = [&reports](Device& device, const SelectorOptions& options,
                                      int /*ranks*/) {
    return std::make_unique<HostSelector>(device, options, [&reports] { ++reports; });
  };
  run_local_group(platform, of, false);
  EXPECT_EQ(reports, 2 * of.shapes.front().cells());
}

TEST(HostSelector, RefusesLogitsThatItCannotReadInVectors) {
  const Case of = case_of({.workloads = {"flat"}, .vocab_size = 64});
  LocalRank rank(host_platform(), of, 0, false, 1);
  Inputs inputs = rank.feed.fill(0);
  ++inputs.logits;
  EXPECT_TRUE(refuses([&] { rank.selector->enqueue(of.shapes[0], inputs, {}); }, "16-byte"));
  EXPECT_TRUE(refuses([&] { rank.selector->enqueue({3, 5}, inputs, {}); }, "batch must be 1 to 2"));
}

TEST(Tickets, AreTheFloorEvenWhereADoubleRoundsUp) {
  // weight * 2^24 is one short of a multiple of the total.
  int tried = 0;
  for (std::uint64_t tickets = kTickets / 2 + 1; tickets < kTickets / 2 + 4000; tickets += 2) {
    std::uint64_t inverse = tickets;  // Newton's iteration, modulo 2^24.
    for (int step = 0; step < 4; ++step) inverse *= 2 - tickets * inverse;
    const std::uint64_t total = (std::uint64_t{7} << 29) + inverse % kTickets;
    const auto weight = static_cast<std::uint32_t>((tickets * total - 1) / kTickets);
    const auto as_double = static_cast<double>(weight) * kTickets / static_cast<double>(total);
    tried += as_double == static_cast<double>(tickets) ? 1 : 0;
    ASSERT_EQ(tickets_for(weight, total), tickets - 1);
  }
  EXPECT_GT(tried, 0);
}

}  // namespace
}  // namespace lockstep::test
