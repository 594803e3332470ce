#include "launch/cluster/job_watchdog.hpp"

#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

using State = RankStatus::State;

RankStatus at_work(double idle, Phase phase = Phase::check) {
  return {State::running, phase, 7, Seconds(idle)};
}

RankStatus awaiting(double idle, bool whole_job) {
  RankStatus status = at_work(idle, Phase::teardown);
  status.waits_for_peer = true;
  status.waits_for_job = whole_job;
  return RankStatus::from_text(status.to_text());
}

std::optional<JobEnding> judge_all(const std::vector<RankStatus>& ranks) {
  return judge_job(ranks, {Seconds(10), Seconds(100)});
}

TEST(JobWatchdog, LetsAPairThatIsDoneWaitForTheOthers) {
  const RankStatus done = awaiting(500, true);
  EXPECT_FALSE(judge_all({done, done, at_work(99, Phase::prepare), awaiting(99, false)}));
  EXPECT_FALSE(judge_all({done, done, awaiting(1, true), awaiting(1, true)}));
  EXPECT_FALSE(judge_all({done, {State::finished}, {State::finished}, {State::finished}}));
}

TEST(JobWatchdog, BlamesOnlyThePairThatStopped) {
  const RankStatus done = awaiting(500, true);
  const auto by_pair = judge_all({done, done, awaiting(11, false), at_work(11)}).value().by_pair;
  EXPECT_FALSE(by_pair[0]);
  EXPECT_EQ(by_pair[1].value().deadline.value().rank, 1);
}

TEST(JobWatchdog, EndsAJobInWhichAllWait) {
  const RankStatus for_job = awaiting(11, true);
  const RankStatus for_peer = awaiting(11, false);
  EXPECT_TRUE(judge_all({for_job, for_job, for_job, for_job}));
  EXPECT_TRUE(judge_all({for_job, for_peer, for_peer, for_job}));
  EXPECT_TRUE(judge_all({for_job, for_job, for_peer, for_peer}));
}

TEST(JobWatchdog, NamesThePairOfAnErrorUnlessAllMetIt) {
  const RankStatus failed{.state = State::failed, .idle = Seconds(2), .detail = "bad"};
  EXPECT_STREQ(judge_all({failed, failed, failed, failed}).value().error.value().what(), "bad");
  EXPECT_STREQ(judge_all({at_work(0), at_work(0), failed, failed}).value().error.value().what(),
               "pair 1 (MPI ranks 2 and 3): bad");
}

}  // namespace
}  // namespace lockstep::test
