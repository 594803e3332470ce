#include "kernels/faults/jitter.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <map>
#include <set>

namespace lockstep::test {
namespace {

TEST(Jitter, DelaysAreRareAndSpreadEvenlyOverTenOctaves) {
  const Jitter jitter{true, 7, 0};
  std::map<int, int> by_octave;
  for (int round = 0; round < 160'000; ++round) {
    ++by_octave[static_cast<int>(std::bit_width(jitter.delay(JitterPoint::before_post, round)))];
  }
  EXPECT_NEAR(by_octave[0], 150'000, 500);
  for (int octave = 7; octave <= 16; ++octave) EXPECT_NEAR(by_octave[octave], 1000, 150);
  EXPECT_EQ(by_octave.size(), 11);
}

TEST(Jitter, TheRanksHaveTheSameWindowsAndTheirOwnDelays) {
  const Jitter first{true, 7, 0};
  const Jitter second{true, 7, 1};
  std::set<std::int64_t> lengths;
  int other_delays = 0;
  for (int round = 0; round < 2000; ++round) {
    ASSERT_EQ(first.window(round, 256), second.window(round, 256));
    lengths.insert(first.window(round, 256));
    other_delays +=
        first.delay(JitterPoint::submit, round) != second.delay(JitterPoint::submit, round);
    ASSERT_EQ(Jitter().delay(JitterPoint::submit, round), 0);
    ASSERT_EQ(Jitter().window(round, 256), 256);
  }
  EXPECT_GT(other_delays, 100);
  EXPECT_LE(*lengths.begin(), 2);
  EXPECT_GE(*lengths.begin(), 1);
  EXPECT_EQ(*lengths.rbegin(), 256);
}

}  // namespace
}  // namespace lockstep::test
