// The digest, and the ring that carries it.

#include <gtest/gtest.h>
#include <malloc.h>

#include <limits>
#include <numeric>
#include <set>
#include <thread>

#include "checks/taps/step_judge.hpp"
#include "checks/taps/tap_group.hpp"
#include "tests/support/taps.hpp"

namespace lockstep::test {
namespace {

TEST(TapDigest, ChangesWithEveryBitAndWithTheOrder) {
  TapLine line;
  std::vector<std::uint8_t> bytes(37);
  const auto sum = [&] {
    return line.tap(TapLine::request(bytes.data(), DType::u8, bytes.size())).digest.sum;
  };
  EXPECT_EQ(sum(), 0);
  std::set<std::uint64_t> sums{0};
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    bytes[bit / 8] = 1 << bit % 8;
    EXPECT_TRUE(sums.insert(sum()).second) << bit;
    bytes[bit / 8] = 0;
  }
}

TEST(TapDigest, IsTheSameAtAnyAddressAndInAnyGrid) {
  std::vector<std::uint8_t> bytes(1001);
  std::iota(bytes.begin(), bytes.end(), 0);
  const auto* data = reinterpret_cast<const std::byte*>(bytes.data());
  const std::uint64_t whole = digest_words(data, bytes.size(), {}).sum;
  std::vector<std::byte> moved(bytes.size() + 3);
  std::copy_n(data, bytes.size(), &moved[3]);
  for (const std::byte* start : {data, std::as_const(moved).data() + 3}) {
    for (const std::size_t threads : {1, 7, 256}) {
      Digest shares;
      for (std::size_t thread = 0; thread < threads; ++thread)
        shares.add(digest_words(start, bytes.size(), {}, thread, threads));
      EXPECT_EQ(shares.sum, whole) << threads;
    }
  }
}

TEST(TapDigest, CountsWhatIsNotFiniteInEveryType) {
  TapLine line;
  const auto counts = [&line](const auto& values, DType type) {
    const Digest digest = line.tap(TapLine::request(values.data(), type, values.size())).digest;
    return std::tuple(digest.nans, digest.plus_infinities, digest.minus_infinities);
  };
  const auto mixed = []<class T>(T /*type*/) {
    using Limits = std::numeric_limits<T>;
    return std::vector<T>{Limits::max(),      -Limits::quiet_NaN(), Limits::infinity(),
                          Limits::infinity(), -Limits::infinity(),  -Limits::infinity(),
                          -Limits::infinity()};
  };
  const std::tuple expected(1U, 2U, 3U);
  EXPECT_EQ(counts(mixed(0.0F), DType::f32), expected);
  EXPECT_EQ(counts(mixed(0.0), DType::f64), expected);
  using Halves = std::vector<std::uint16_t>;
  EXPECT_EQ(counts(Halves{0x7F7F, 0xFF81, 0x7F80, 0x7F80, 0xFF80, 0xFF80, 0xFF80}, DType::bf16),
            expected);
  EXPECT_EQ(counts(Halves{0x7BFF, 0xFC01, 0x7C00, 0x7C00, 0xFC00, 0xFC00, 0xFC00}, DType::f16),
            expected);
  EXPECT_EQ(counts(mixed(0.0F), DType::i32), std::tuple(0U, 0U, 0U));
}

TEST(TapRing, LeavesPaddingOutAndKeepsWhatIsAskedFor) {
  TapLine line;
  std::vector<std::int32_t> rows(300'000);  // Less than a ring, in entries.
  std::iota(rows.begin(), rows.end(), 1);
  const auto flags = TapRequest::kPadded | TapRequest::kKept;
  const Tap live = line.tap(TapLine::request(rows.data(), DType::i32, 299'999));
  const Tap padded =
      line.tap(TapLine::request(rows.data(), DType::i32, rows.size(), flags), 299'999);
  EXPECT_TRUE(padded.equals(live));
  EXPECT_TRUE(live.kept.empty());
  EXPECT_TRUE(std::ranges::equal(std::span(padded.kept).first(padded.spec().bytes()),
                                 std::as_bytes(std::span(rows).first(299'999))));
}

TEST(TapRing, LosesNoneOfAMillionStepsAndHoldsMemoryAndDiskBounded) {
  constexpr std::int64_t kSteps = 1'000'000;
  const TempFolder folder;
  ::setenv(DigestKey::kVariable, "test", 1);
  std::array<TapLine, 2> lines;
  TapGroup group("pair", {0, 1}, GroupSource::declared);
  StepArchive archive{folder.path()};
  StepJudge judge("pair", archive);
  std::vector<std::jthread> ranks;
  for (int rank = 0; rank < 2; ++rank) {
    ASSERT_TRUE(group.admit(rank, lines.at(rank).reader()));
    ranks.emplace_back([&line = lines.at(rank)] {
      for (std::int64_t step = 0; step < kSteps; ++step)
        line.write_step({TapLine::request(&step, DType::i64, 1)});
    });
  }
  const std::size_t before = ::mallinfo2().uordblks;
  while (std::ranges::any_of(lines, [](TapLine& line) {
    return line.reader().next_step() < kSteps || line.reader().open_step() != nullptr;
  })) {
    for (TapLine& line : lines) {
      if (line.reader().steps().empty()) line.reader().read();
    }
    group.line_up([&judge](const GroupStep& step) { judge.judge(step); });
  }
  EXPECT_TRUE(judge.findings().empty());
  EXPECT_EQ(judge.steps_checked(), kSteps);
  EXPECT_LT(::mallinfo2().uordblks, before + (4 << 20));
  EXPECT_LT(std::filesystem::file_size(folder / kDigestsName), DigestWriter::kMostBytes + 4096);
}

TEST(TapRing, NeverHoldsUpARankThatNobodyReads) {
  TapLine line;
  line.reader().abandon();
  for (std::uint64_t step = 0; step < TapRing::kSlots; ++step) line.write_step({});
  EXPECT_FALSE(line.reader().read());  // It would throw if the writer had waited, and given up.
}

}  // namespace
}  // namespace lockstep::test
