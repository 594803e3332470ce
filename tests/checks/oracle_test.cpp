#include <gtest/gtest.h>

#include <cmath>

#include "checks/oracle/oracle.hpp"
#include "tests/support/cases.hpp"

namespace lockstep::test {
namespace {

TEST(Oracle, GivesTheKnownAnswers) {
  for (const std::string& name : vector_names()) {
    SCOPED_TRACE(name);
    expect_same_picks(saved_picks(vector_answer(name)), oracle_picks(vector_case(name)));
  }
}

/// One row with a proof for each position, and a count of the positions that are scored in full.
class ProvenRow : public testing::Test {
 protected:
  ProvenRow() {
    std::int64_t previous = inputs_.rows[0].anchor;
    for (const Pick& pick : expected_) {
      const int position = static_cast<int>(claims.size());
      const auto scores = oracle_.scorer().scores(inputs_, 0, position, previous);
      ClaimedSupport& claim =
          claims.emplace_back(ClaimedSupport{0, 0, position, previous, pick.ids});
      for (const std::int64_t id : pick.ids) claim.scores.push_back(scores[id]);
      previous = pick.token;
    }
  }

  int positions_scored() {
    int count = 0;
    RoundInputs counting = inputs_;
    counting.logits = [&](auto... arguments) {
      ++count;
      inputs_.logits(arguments...);
    };
    EXPECT_EQ(oracle_.answer(counting, claims)[0].picks, expected_);
    return count;
  }

  std::vector<ClaimedSupport> claims;

 private:
  Case case_ =
      case_of({.workloads = {"model"}, .batches = {1}, .vocab_size = 500, .markov_rank = 4});
  RoundInputs inputs_ = case_.inputs(0);
  Oracle oracle_{{case_.vocab_size, case_.markov->rank, case_.markov->in, case_.markov->out}};
  std::vector<Pick> expected_ = oracle_.answer(inputs_)[0].picks;
};

TEST_F(ProvenRow, SparesTheOracleItsScoring) { EXPECT_EQ(positions_scored(), 0); }

TEST_F(ProvenRow, IsScoredWhereAProofIsMissingInvalidOrAfterAnotherToken) {
  claims[0].scores.clear();
  claims[1].scores[3] = INFINITY;
  claims[2].previous ^= 1;
  claims[2].ids[0] ^= 1;
  claims.pop_back();
  EXPECT_EQ(positions_scored(), 4);
}

}  // namespace
}  // namespace lockstep::test
