// The checks, on snapshots of a right round that each test then spoils.

#include "checks/judge.hpp"

#include <array>
#include <cmath>
#include <list>

#include "base/device.hpp"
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
  std::array<std::uint64_t, 5> stall{};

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
            {{"stall", DType::u64, {5}}, Role::note, &stall}};
  }
};

class Checks : public testing::Test {
 protected:
  Checks() { set_all(inputs); }

  void set_all(const RoundInputs& given) {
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
  Snapshots record() {
    Snapshots snapshots;
    for (Tensors& rank : ranks) {
      Probe& probe = probes_.emplace_back(device_, host_recorder(), ProbeOptions{{rank.watches()}});
      probe.record(0);
      snapshots.push_back({&probe.layout(0), slots_.emplace_back(probe.collect(0, 1))});
    }
    return snapshots;
  }

  Findings judge() {
    const Split split = Split::even(kVocab, static_cast<int>(ranks.size()));
    return Judge(has_oracle ? &oracle_ : nullptr).judge({0, {{record(), "only", split}}, inputs});
  }

  /// The outputs of a rank that got other candidates from a shard of 50 columns.
  Tensors misled_about(int shard) {
    Tensors misled;
    misled.fill(oracle_.answer(changed([shard](std::span<Bf16> logits) {
      std::ranges::reverse(logits.subspan(std::size_t{50} * shard, 50));
    })));
    return misled;
  }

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
  bool has_oracle = true;
  std::vector<Tensors> ranks{2};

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
  EXPECT_EQ(found(Check::sticky).round, 0);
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
  set_all(warmer);
  ASSERT_EQ(judge().size(), 1);
  EXPECT_EQ(found(Check::oracle).row, 1);
  EXPECT_EQ(found(Check::oracle).rank, std::nullopt);
}

TEST_F(Checks, BlameTheOwnerOfWrongCandidates) {
  for (const int owner : {0, 1}) {
    set_all(changed([owner](std::span<Bf16> logits) {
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
  set_all(inputs);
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
  set_all(inputs);
  EXPECT_TRUE(judge().empty());
}

TEST_F(Checks, NameTheAwaitedRankAndLeaveTheOracleOutOfAFailedExchange) {
  for (Tensors& rank : ranks) rank.sticky[1] = rank.error[1][2] = 1;
  ranks[1].stall = {1, 1, 12, 10, 0};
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
  std::vector<History> before(2);
  for (History& history : before) history.remember(record()[0]);
  for (Tensors& rank : ranks) rank.epoch = {kDepth, kDepth};
  EXPECT_FALSE(check_advance(record(), before, 0));
  ranks[0].epoch[1] += 1;
  const Finding finding = check_advance(record(), before, 0).value();
  EXPECT_EQ(finding.message, "epoch[1] went from 0 to 4 on rank 0, and should be 3");
  EXPECT_EQ(finding.rank, 0);
}

TEST_F(Checks, DoNotTakeAnOldRecordForANewOne) {
  EXPECT_TRUE(has(check_advance(record(), {{}, {}}, 1).value().message, "no record"));
}

TEST_F(Checks, KeepAHistoryWholeOnItsWayToAnotherRank) {
  ranks[0].epoch = {7, 8};
  ranks[0].sticky[1] = 2;
  History history;
  history.remember(record()[0]);
  std::vector<std::byte> bytes;
  history.write(bytes);
  std::span<const std::byte> unread = bytes;
  const History copy = History::read(unread);
  EXPECT_TRUE(unread.empty());
  EXPECT_EQ(copy.past_of(ranks[0].watches()[6])->values, (std::vector<std::uint64_t>{7, 8}));
  EXPECT_EQ(std::pair(copy.is_sticky(0), copy.is_sticky(1)), std::pair(false, true));
}

class EightRanks : public Checks {
 protected:
  EightRanks() { ranks.resize(8, ranks[0]); }
};

TEST_F(EightRanks, PassARightRound) { EXPECT_TRUE(judge().empty()); }

TEST_F(EightRanks, NameTheOddRankInOneFindingWithoutAnOracle) {
  has_oracle = false;
  for (const int odd : {0, 5, 7}) {
    for (Tensors& rank : ranks) rank.tokens[1][0] = 3;
    ranks[odd].tokens[1][0] = 4;
    ASSERT_EQ(judge().size(), 1);
    const Finding equal = found(Check::equal);
    EXPECT_TRUE(has(equal.message, "rank " + std::to_string(odd) + " differs from the other 7"));
    EXPECT_EQ(std::tuple(equal.rank, equal.blame, equal.expected, equal.actual),
              std::tuple(odd, Blame::differs, "3", "4"));
  }
}

TEST_F(EightRanks, ListTheCampsWithoutAMajority) {
  has_oracle = false;
  for (int rank = 0; rank < 8; ++rank) ranks[rank].tokens[0][0] = rank < 4 ? 1 : rank == 5 ? 2 : 3;
  const Finding equal = found(Check::equal);
  EXPECT_EQ(equal.message,
            "the ranks have no majority: tokens[0, 0] is 1 on ranks 0 to 3, 3 on ranks 4, 6 and 7, "
            "and 2 on rank 5");
  EXPECT_EQ(equal.camps, (std::vector<std::vector<int>>{{0, 1, 2, 3}, {4, 6, 7}, {5}}));
  EXPECT_EQ(equal.rank, std::nullopt);
}

TEST_F(EightRanks, NameNoOneRankIfTwoDiffer) {
  has_oracle = false;
  ranks[2].tokens[0][0] = ranks[6].tokens[0][0] = -1;
  EXPECT_TRUE(has(found(Check::equal).message, "ranks 2 and 6 differ from the other 6"));
  EXPECT_EQ(found(Check::equal).rank, std::nullopt);
}

TEST_F(EightRanks, DoNotBlameTheReceiverOfAWrongMessage) {
  ranks[2] = misled_about(5);
  for (const Check check : {Check::equal, Check::oracle}) {
    const Finding finding = found(check);
    EXPECT_EQ(std::tuple(finding.rank, finding.blame, finding.sender),
              std::tuple(2, Blame::wrong, 5));
  }
}

TEST_F(EightRanks, BlameTheRankThatMisledAllOthers) {
  for (const int rank : {0, 1, 2, 3, 4, 6, 7}) ranks[rank] = misled_about(5);
  EXPECT_EQ(std::pair(found(Check::equal).rank.value(), found(Check::equal).blame),
            std::pair(5, Blame::at_fault));
}

TEST_F(EightRanks, DoNotBlameAShardThatMostRanksGotRight) {
  ranks[0] = ranks[1] = misled_about(5);
  for (const Finding& finding : judge()) EXPECT_EQ(finding.rank, std::nullopt) << finding.message;
  EXPECT_TRUE(has(found(Check::oracle).message, "the wrong ids lie in rank 5's shard"));
}

TEST_F(EightRanks, NameTheOddRankAfterAnErrorThatAllShare) {
  for (Tensors& rank : ranks) rank = misled_about(5);
  ranks[2].q[0][2][0] += 0.5F;
  EXPECT_EQ(found(Check::oracle).rank, 5);
  EXPECT_EQ(std::pair(found(Check::equal).rank, found(Check::equal).blame),
            std::pair(std::optional(2), Blame::differs));
}

TEST_F(EightRanks, NameTheOddRankThatIsAsWrongAsTheOthers) {
  for (Tensors& rank : ranks) rank = misled_about(5);
  ranks[3].ids[0][0].fill(kVocab);
  EXPECT_EQ(found(Check::oracle).rank, std::nullopt);
  EXPECT_EQ(found(Check::equal).rank, 3);
}

TEST_F(EightRanks, LetTheOracleOutrankAWrongMajority) {
  const Tensors right = ranks[0];
  const auto& ids = right.ids[0][0];
  for (Tensors& rank : ranks) rank.tokens[0][0] = ids[ids[0] == right.tokens[0][0] ? 1 : 0];
  ranks[3] = right;
  const Finding equal = found(Check::equal);
  EXPECT_EQ(equal.rank, std::nullopt);
  EXPECT_EQ(equal.expected, std::to_string(right.tokens[0][0]));
  EXPECT_TRUE(has(equal.message, "; but the oracle finds the majority wrong"));
}

TEST_F(EightRanks, BlameAMiddleRankForIdsWithoutItsOffset) {
  for (Tensors& rank : ranks) {
    for (std::int32_t& id : rank.ids[0][0]) id -= id / 50 == 4 ? 200 : 0;
  }
  EXPECT_EQ(found(Check::oracle).rank, 4);
}

TEST_F(EightRanks, BlameARankForIdsWithAnothersOffset) {
  for (Tensors& rank : ranks) {
    for (std::int32_t& id : rank.ids[0][0]) id -= id / 50 == 4 ? 100 : 0;
  }
  EXPECT_EQ(found(Check::oracle).rank, 4);
}

TEST_F(EightRanks, DoNotBlameRankZeroIfAllOthersLackTheirOffsets) {
  for (Tensors& rank : ranks) {
    for (std::int32_t& id : rank.ids[0][0]) id %= 50;
  }
  for (const Finding& finding : judge()) EXPECT_NE(finding.rank, 0) << finding.message;
  EXPECT_EQ(found(Check::oracle).tensor, "ids");
}

TEST_F(EightRanks, NameTheSenderOfALostMessageThoughItGaveUpFirst) {
  for (Tensors& rank : ranks) rank.sticky[1] = rank.error[1][1] = rank.error[1][2] = 1;
  ranks[5].error[1][1] = 0;
  ranks[5].stall = {1, 1, 13, 11, 0};
  EXPECT_EQ(found(Check::sticky).rank, 5);
}

TEST_F(EightRanks, FollowTimeoutsToTheRankThatNeverCame) {
  for (Tensors& rank : ranks) {
    rank.sticky[1] = rank.error[1][2] = 1;
    rank.stall = {1, 1, 13, 11, 2};
  }
  ranks[2].stall = {1, 1, 12, 10, 6};
  ranks[6].stall = {1, 1, 13, 11, 2};
  EXPECT_EQ(found(Check::sticky).rank, 6);
  EXPECT_EQ(found(Check::sticky).blame, Blame::awaited);
  EXPECT_TRUE(has(found(Check::sticky).message, "rank 2 gave up waiting for epoch 12 from rank 6"));
}

TEST_F(Checks, DoNotCountEqualForOneRank) {
  ranks.resize(1);
  Judge judge;
  EXPECT_TRUE(judge.judge({0, {{record()}}}).empty());
  EXPECT_FALSE(judge.checks_run().contains(Check::equal));
  EXPECT_TRUE(judge.checks_run().contains(Check::done));
}

}  // namespace
}  // namespace lockstep::test
