#include "checks/lossless/token_judge.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include <numbers>
#include "base/hash.hpp"
#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

const std::vector<float> kThreeLogits{std::log(0.2F), std::log(0.7F), std::log(0.1F)};

double fair_draw(int seed, int index) {
  return static_cast<double>(hash_of(seed, 7, index) >> 11) * 0x1p-53;
}

/// Rounds of two rows of two tokens, drawn with the numbers that `uniform` gives for each index.
TokenJudge judge_of_draws(int count, const auto& uniform) {
  const TargetRow row(kThreeLogits, {}, {});
  TokenJudge judge({});
  for (int index = 0; index < count;) {
    Emission emission{.request = static_cast<std::uint64_t>(index / 2 % 2)};
    for (const RoundPart part : {RoundPart::first, RoundPart::later}) {
      const double draw = uniform(index++);
      emission.tokens.push_back({&row, draw < 0.2 ? 0 : draw < 0.9 ? 1 : 2, part});
    }
    judge.add(emission);
  }
  return judge;
}

std::string verdict_of(const TokenJudge& judge) {
  const Findings findings = judge.findings(kFalseAlarmRate);
  return findings.empty() ? "" : findings.front().message;
}

TEST(TokenJudge, FalseAlarmsStayBelowTheStatedRate) {
  constexpr int kRuns = 200;
  constexpr double kRate = 0.05;
  int alarms = 0;
  for (int seed = 0; seed < kRuns; ++seed) {
    const TokenJudge judge = judge_of_draws(400, [seed](int at) { return fair_draw(seed, at); });
    alarms += judge.findings(kRate).empty() ? 0 : 1;
  }
  EXPECT_LE(alarms, kRuns * kRate);
}

TEST(TokenJudge, ABiasIsFoundOrLiesWithinTheBound) {
  const auto shifted = [](int index) { return fair_draw(0, index) * 0.97; };
  const TokenJudge early = judge_of_draws(1000, shifted);
  EXPECT_EQ(verdict_of(early), "");
  EXPECT_GT(early.summary().bound, 0.03);
  EXPECT_TRUE(has(verdict_of(judge_of_draws(20000, shifted)), "do not follow p, by about 0.02"));

  const TokenJudge fair = judge_of_draws(20000, [](int index) { return fair_draw(0, index); });
  EXPECT_EQ(verdict_of(fair), "");
  EXPECT_NEAR(fair.summary().bound, 0.027, 0.005);
}

TEST(TokenJudge, NumbersThatAreUsedTwiceAreNamedByWhereTheyRepeat) {
  const auto verdict = [](int distance) {
    return verdict_of(judge_of_draws(4000, [distance](int index) {
      return fair_draw(0, index / distance % 2 == 1 ? index - distance : index);
    }));
  };
  EXPECT_TRUE(has(verdict(1), "neighbouring positions are not independent"));
  EXPECT_TRUE(has(verdict(2), "neighbouring rows are not independent"));
  EXPECT_TRUE(has(verdict(4), "consecutive rounds are not independent"));
}

TEST(TokenJudge, TiedTokensMayStayOrGoButNotTakeOver) {
  const TargetRow row(std::vector<float>{0, 0, 0, 1}, {.top_k = 2}, {});
  const auto verdict = [&row](double share_of_ties) {
    TokenJudge judge({});
    for (int index = 0; index < 4000; ++index)
      judge.add(
          {.tokens = {{&row, fair_draw(0, index) < share_of_ties ? 0 : 3, RoundPart::first}}});
    return verdict_of(judge);
  };
  EXPECT_EQ(verdict(1 / (1 + std::numbers::e)), "");
  EXPECT_EQ(verdict(3 / (3 + std::numbers::e)), "");
  EXPECT_TRUE(has(verdict(0.7), "tie at a filter's cut, where 26.89% to 52.47% belong"));
  EXPECT_TRUE(has(verdict(0.1), "tie at a filter's cut"));
}

TEST(TokenJudge, AnOutputMustBeDraftsAndOneToken) {
  const TargetRow row(kThreeLogits, {}, {});
  const auto verdict = [&row](const std::vector<std::int64_t>& output) {
    TokenJudge judge({});
    judge.add_step({}, std::array{&row, &row, &row}, std::array<std::int64_t, 2>{1, 0}, output);
    return verdict_of(judge);
  };
  for (const auto& output : {std::vector<std::int64_t>{2, -1, -1}, {1, 0, -1}, {1, 0, 2}})
    EXPECT_EQ(verdict(output), "");
  EXPECT_TRUE(has(verdict({-1, -1, -1}), "does not begin with a token"));
  EXPECT_TRUE(has(verdict({1, -1, 2}), "goes on after its padding"));
  EXPECT_TRUE(has(verdict({2, 0, -1}), "after a token that is not the draft"));
  EXPECT_TRUE(has(verdict({1, -2, -1}), "another number than -1"));
  EXPECT_TRUE(has(verdict({1, 3, -1}), "the token 3 is outside the vocabulary of 3"));
}

TEST(TokenJudge, ADraftMustBeATokenEvenIfItIsNotReached) {
  const TargetRow row(kThreeLogits, {}, {});
  for (const std::int64_t draft : {-1, 3}) {
    TokenJudge judge({});
    judge.add_step({}, std::array{&row, &row, &row}, std::array<std::int64_t, 2>{1, draft},
                   std::array<std::int64_t, 3>{2, -1, -1});
    EXPECT_TRUE(has(verdict_of(judge), "a draft that is outside the vocabulary"));
  }
}

TEST(TokenJudge, AnEnginesTokensAreNotNamed) {
  const TargetRow row(kThreeLogits, {.temperature = 0}, {});
  TokenJudge judge({}, TokenJudge::Tokens::are_private);
  judge.add({.tokens = {{&row, 0, RoundPart::first}}});
  EXPECT_TRUE(verdict_of(judge).starts_with("a token is no argmax of its greedy row"));
}

TEST(Outcomes, SortingGivesTheSharesThatAPassDoes) {
  Outcomes outcomes;
  for (int at = 0; at < 30; ++at) outcomes.add(at * 7 % 30, 1 + at % 4, at % 3);
  for (std::size_t at = 0; const TokenShare& sorted : outcomes.all_shares()) {
    const TokenShare passed = outcomes.share_of(at++);
    EXPECT_DOUBLE_EQ(sorted.own, passed.own);
    for (int order = 0; order < kOrders; ++order)
      EXPECT_NEAR(sorted.before.at(order), passed.before.at(order), 1e-12);
  }
}

/// If one did not, its odds could rise against a right sampler.
TEST(Suspects, EachIsADistribution) {
  std::vector<float> logits(40);
  std::vector<float> draft(40);
  std::vector<float> q(40);
  for (int id = 0; id < 40; ++id) {
    logits[id] = static_cast<float>(std::round(12 * fair_draw(1, id)) / 2);
    draft[id] = logits[id] + static_cast<float>(3 * fair_draw(2, id));
    q[id] = id % 7 == 0 ? 0 : std::exp(draft[id] / 0.7F);
  }
  for (const SamplingSettings settings : {SamplingSettings{0.7}, {0.7, 12, 0.9, 0.02}}) {
    const Ranking ranking(logits, settings);
    const SuspectRow row(logits, settings, {}, ranking, {q, draft, Split{{9, 30}}});
    for (const RoundSoFar so_far : {RoundSoFar{}, {true}, {false, 0.4, 0.3}}) {
      for (std::size_t suspect = 0; suspect < kSuspects; ++suspect) {
        double total = 0;
        for (std::size_t id = 0; id < logits.size(); ++id)
          total += row.chance(static_cast<Suspect>(suspect), id, so_far);
        EXPECT_NEAR(total, 1, 1e-9) << "suspect " << suspect;
      }
    }
  }
}

}  // namespace
}  // namespace lockstep::test
