// The checks, on snapshots of a right round that each test then spoils.

#include "checks/judge.hpp"

#include <array>
#include <cmath>
#include <list>

#include "base/host_device.hpp"
#include "checks/history.hpp"
#include "checks/probe/probe.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

constexpr int kBatch = 2;
constexpr int kDepth = 3;
constexpr int kVocab = 400;
constexpr int kSplit = 200;

/// A rank's tensors.
struct Tensors {
  template <class T>
  using Cells = std::array<std::array<T, kDepth>, kBatch>;

  Cells<std::array<std::int32_t, kSupport>> ids{};
  Cells<std::array<float, kSupport>> q{};
  Cells<std::int32_t> tokens{};
  Cells<std::int32_t> error{};
  std::array<std::uint32_t, kBatch> sticky{};
  std::array<std::uint32_t, kBatch> done{};
  std::array<std::uint64_t, kBatch> epoch{};
  std::array<std::uint64_t, 4> stall{};

  void fill(const Answer& answer) {
    for (int row = 0; row < kBatch; ++row) {
      for (int position = 0; position < kDepth; ++position) {
        const Pick pick = expected_pick(answer, row, position, false);
        std::ranges::copy(pick.ids, ids[row][position].begin());
        std::ranges::copy(pick.q, q[row][position].begin());
        tokens[row][position] = static_cast<std::int32_t>(pick.token);
        error[row][position] = static_cast<std::int32_t>(pick.error);
      }
    }
  }

  std::vector<Watch> watches() {
    return {{{"ids", DType::i32, {kBatch, kDepth, kSupport}}, Role::match, &ids},
            {{"q", DType::f32, {kBatch, kDepth, kSupport}}, Role::match, &q},
            {{"tokens", DType::i32, {kBatch, kDepth}}, Role::match, &tokens},
            {{"error", DType::i32, {kBatch, kDepth}}, Role::zero, &error},
            {{"sticky", DType::u32, {kBatch}}, Role::zero, &sticky},
            {{"done", DType::u32, {kBatch}}, Role::zero, &done},
            {{"epoch", DType::u64, {kBatch}}, Role::advance, &epoch, false, kDepth},
            {{"stall", DType::u64, {4}}, Role::note, &stall}};
  }
};

class Checks : public testing::Test {
 protected:
  Checks() { set_both(inputs); }

  void set_both(const RoundInputs& given) {
    for (Tensors& rank : ranks) rank.fill(oracle_.answer(given));
  }

  /// The inputs with some logits changed, at every position.
  RoundInputs changed(const std::function<void(std::span<Bf16>)>& change) {
    RoundInputs other = inputs;
    other.logits = [sound = inputs.logits, change](int row, int position, int first,
                                                   std::span<Bf16> out) {
      sound(row, position, first, out);
      change(out);
    };
    return other;
  }

  /// The tensors as they are now, recorded as round 0.
  SnapshotPair record() {
    SnapshotPair pair;
    for (int rank = 0; rank < 2; ++rank) {
      Probe& probe =
          probes_.emplace_back(device_, host_recorder(), ProbeOptions{{ranks.at(rank).watches()}});
      probe.record(0);
      pair.at(rank) = {&probe.layout(0), slots_.emplace_back(probe.collect(0, 1))};
    }
    return pair;
  }

  Findings judge() { return judge_round(oracle_, inputs, 9, {{"only", kSplit, record(), {}}}); }

  Finding found(Check check) {
    for (const Finding& finding : judge()) {
      if (finding.check == check) return finding;
    }
    throw std::runtime_error("no finding of " + std::string(name_of(check)));
  }

  const Case of = case_of({.workloads = {"model"},
                           .batches = {kBatch},
                           .depths = {kDepth},
                           .vocab_size = kVocab,
                           .markov_rank = 0});
  RoundInputs inputs = of.inputs(0);
  std::array<Tensors, 2> ranks;

 private:
  Oracle oracle_{{kVocab}};
  HostDevice device_;
  std::list<Probe> probes_;
  std::list<std::vector<std::byte>> slots_;
};

TEST_F(Checks, PassARightRound) { EXPECT_TRUE(judge().empty()); }

TEST_F(Checks, NameTheRankWithAFlag) {
  ranks[1].done[1] = 3;
  ranks[0].sticky[0] = 2;
  EXPECT_EQ(found(Check::done).rank, 1);
  EXPECT_EQ(found(Check::done).message, "done[1] is 0 on rank 0 and 3 on rank 1");
  EXPECT_EQ(found(Check::sticky).rank, 0);
  EXPECT_EQ(found(Check::sticky).round, 9);
}

TEST_F(Checks, SeeOneBitOfQAndBlameTheRankThatTheOracleDoes) {
  float& q = ranks[0].q[1][2][5];
  q = std::nextafter(q, 1.F);
  const Finding equal = found(Check::equal);
  EXPECT_EQ(std::tuple(equal.rank, equal.row, equal.position), std::tuple(0, 1, 2));
  EXPECT_EQ(std::stof(equal.actual), q);
  EXPECT_EQ(found(Check::oracle).rank, 0);
}

TEST_F(Checks, SeeEpochsThatDiffer) {
  ranks[1].epoch[0] = 4;
  EXPECT_EQ(found(Check::equal).tensor, "epoch");
}

TEST_F(Checks, BlameTheRowsEarliestPosition) {
  ranks[1].tokens[0][0] += 1;
  ranks[0].ids[0][1][0] += 1;
  for (const Finding& finding : judge()) EXPECT_EQ(finding.rank, 1) << finding.message;
  EXPECT_EQ(found(Check::equal).position, 0);
}

TEST_F(Checks, SeeRanksThatAreWrongAlikeAndBlameNobody) {
  RoundInputs warmer = inputs;
  warmer.rows[1].temperature *= 2;
  set_both(warmer);
  ASSERT_EQ(judge().size(), 1);
  EXPECT_EQ(found(Check::oracle).row, 1);
  EXPECT_EQ(found(Check::oracle).rank, std::nullopt);
}

TEST_F(Checks, BlameTheOwnerOfWrongCandidates) {
  for (const int owner : {0, 1}) {
    set_both(changed([owner](std::span<Bf16> logits) {
      std::ranges::reverse(logits.subspan(owner == 0 ? 0 : kSplit, kSplit));
    }));
    EXPECT_EQ(found(Check::oracle).rank, owner);
  }
}

TEST_F(Checks, BlameRankOneForIdsWithoutItsOffset) {
  for (Tensors& rank : ranks) {
    for (std::int32_t& id : rank.ids[0][0]) id %= kSplit;
  }
  EXPECT_EQ(found(Check::oracle).rank, 1);
}

TEST_F(Checks, PointFromAFlagToTheInputThatCallsForIt) {
  inputs = changed([](std::span<Bf16> logits) { logits[300] = kBf16Nan; });
  set_both(inputs);
  ASSERT_EQ(judge().size(), 1);
  EXPECT_TRUE(has(found(Check::error).message, "column 300 scores NaN in rank 1's shard"));
}

TEST_F(Checks, SeeANanThatRaisedNoFlag) {
  inputs = changed([](std::span<Bf16> logits) { logits[300] = kBf16Nan; });
  EXPECT_EQ(found(Check::oracle).tensor, "error");
}

TEST_F(Checks, HoldAPaddingRowToZeros) {
  inputs.live_rows = 1;
  EXPECT_EQ(found(Check::oracle).row, 1);
  set_both(inputs);
  EXPECT_TRUE(judge().empty());
}

TEST_F(Checks, NameTheAwaitedRankAndLeaveTheOracleOutOfAFailedExchange) {
  for (Tensors& rank : ranks) rank.sticky[1] = rank.error[1][2] = 1;
  ranks[1].stall = {1, 1, 12, 10};
  ASSERT_EQ(judge().size(), 2);
  EXPECT_EQ(found(Check::sticky).rank, 0);
  EXPECT_TRUE(
      has(found(Check::sticky).message, "epoch 12 from rank 0 in row 1, whose slot held epoch 10"));
}

TEST_F(Checks, TellEachWayOfNotBeingValid) {
  const Tensors right = ranks[1];
  auto& ids = ranks[1].ids[0][1];
  auto& q = ranks[1].q[0][1];
  auto& token = ranks[1].tokens[0][1];
  const auto place = std::ranges::find(ids, token) - ids.begin();
  const std::vector<std::pair<std::string, std::function<void()>>> flaws{
      {"outside the vocabulary", [&] { ids[31] = kVocab; }},
      {"outside the vocabulary", [&] { ids[0] = -1; }},
      {"repeated", [&] { ids[0] = ids[9]; }},
      {"no probability", [&] { q[0] = NAN; }},
      {"q sums to", [&] { q[place] -= 0x1p-24F; }},
      {"not among the ids", [&] { token = -5; }},
      {"no ticket", [&] { q[(place + 1) % kSupport] += std::exchange(q[place], 0); }},
  };
  for (const auto& [words, spoil] : flaws) {
    ranks[1] = right;
    spoil();
    EXPECT_TRUE(has(found(Check::valid).message, words));
    EXPECT_EQ(found(Check::valid).rank, 1);
  }
}

TEST_F(Checks, HoldEachEpochToItsStep) {
  History history;
  history.remember(record());
  for (Tensors& rank : ranks) rank.epoch = {kDepth, kDepth};
  EXPECT_FALSE(history.check_advance(record(), 0));
  ranks[0].epoch[1] += 1;
  const Finding finding = history.check_advance(record(), 0).value();
  EXPECT_EQ(finding.message, "epoch[1] went from 0 to 4 on rank 0, and should be 3");
  EXPECT_EQ(finding.rank, 0);
}

TEST_F(Checks, DoNotTakeAnOldRecordForANewOne) {
  EXPECT_TRUE(has(History().check_advance(record(), 1).value().message, "no record"));
}

}  // namespace
}  // namespace lockstep::test
