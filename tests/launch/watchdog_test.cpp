#include "launch/supervisor/watchdog.hpp"

#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

using State = RankStatus::State;

RankStatus working(double idle, Phase phase = Phase::check) {
  return {State::running, phase, 7, Seconds(idle)};
}

RankStatus waiting(double idle) { return {State::running, Phase::drain, 7, Seconds(idle), true}; }

std::optional<Ending> judge(const RankStatus& first, const RankStatus& second) {
  return judge_pair({first, RankStatus::from_text(second.to_text())}, {Seconds(10), Seconds(100)});
}

TEST(Watchdog, LetsARankWaitForAsLongAsItsPeerWorks) {
  EXPECT_FALSE(judge(waiting(500), working(9)));
  EXPECT_FALSE(judge(working(99, Phase::prepare), waiting(99)));
  EXPECT_FALSE(judge({State::finished}, working(9)));
}

TEST(Watchdog, NamesTheRankThatStoppedAndNotTheOneThatWaits) {
  const Finding finding = judge(waiting(12), working(11)).value().deadline.value();
  EXPECT_EQ(finding.rank, 1);
  EXPECT_EQ(finding.round, 7);
  EXPECT_EQ(finding.message,
            "no progress for 10 s (--timeout): rank 1 was in checking at round 7; rank 0 was "
            "waiting for its peer in the drain at round 7");
}

TEST(Watchdog, NamesNobodyWhenEachWaitsForTheOther) {
  EXPECT_FALSE(judge(waiting(11), waiting(11)).value().deadline.value().rank);
}

TEST(Watchdog, NamesNobodyWhenBothAreSlowOverTheirOwnWork) {
  EXPECT_FALSE(judge(working(11), working(9)).value().deadline.value().rank);
  EXPECT_EQ(judge(working(11), working(1)).value().deadline.value().rank, 0);
}

TEST(Watchdog, KeepsARankOutOfMpiUntilItsPeerWillJoin) {
  const RankStatus ready =
      RankStatus::from_text(RankStatus{.state = State::running, .is_ready = true}.to_text());
  EXPECT_TRUE(may_start_mpi({ready, ready}));
  for (const State state : {State::absent, State::running, State::failed}) {
    EXPECT_FALSE(may_start_mpi({ready, RankStatus{state}}));
  }
}

TEST(Watchdog, LetsTheVerdictStandOnlyWhenBothHaveFinished) {
  const Ending ending = judge({State::finished}, {State::finished}).value();
  EXPECT_FALSE(ending.deadline || ending.error);
  EXPECT_EQ(judge({State::finished}, {State::died}).value().deadline.value().rank, 1);
}

TEST(Watchdog, TellsAnErrorOfBothRanksOnceAndWithoutARank) {
  const RankStatus failed{
      .state = State::failed, .code = ExitCode::bad_usage, .detail = "bad\nfile"};
  EXPECT_FALSE(judge(working(0), failed)) << "rank 0 may yet meet it too";
  EXPECT_STREQ(judge(failed, failed).value().error.value().what(), "bad\nfile");
  const Error alone = judge(waiting(0), failed).value().error.value();
  EXPECT_STREQ(alone.what(), "rank 1: bad\nfile");
  EXPECT_EQ(alone.code(), ExitCode::bad_usage);
}

}  // namespace
}  // namespace lockstep::test
