#include "base/parallel.hpp"

#include <gtest/gtest.h>

#include <stdexcept>

namespace lockstep::test {
namespace {

TEST(ThreadPool, RunsEachIndexOfEachJobOnce) {
  ThreadPool pool(4);
  for (std::size_t count = 0; count < 200; ++count) {
    std::vector<int> runs(count);
    pool.for_each_index(count, [&](std::size_t index) { ++runs[index]; });
    ASSERT_EQ(runs, std::vector(count, 1));
  }
}

TEST(ThreadPool, PassesAnExceptionOnAndWorksAfterwards) {
  ThreadPool pool(3);
  const auto fail = [](std::size_t index) {
    if (index % 7 == 6) throw std::range_error("seven");
  };
  EXPECT_THROW(pool.for_each_index(100, fail), std::range_error);
  EXPECT_NO_THROW(pool.for_each_index(6, fail));
}

}  // namespace
}  // namespace lockstep::test
