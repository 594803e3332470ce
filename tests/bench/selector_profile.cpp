// Runs two ranks of the selector as one kernel, which is what Nsight Compute needs:
//
//   ncu --set full --clock-control none -k all_ranks_kernel -s 2 selector_profile cached 4 5

#include <fmt/format.h>

#include <exception>

#include "base/number.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/gpu_group.hpp"

int main(int count, char** words) try {
  using namespace lockstep;
  if (count != 4) throw UsageError("usage: selector_profile WORKLOAD BATCH DEPTH");
  const Case of = test::case_of({.workloads = {words[1]},
                                 .batches = {parse_number(words[2], 1, kMaxBatch, "the batch")},
                                 .depths = {parse_number(words[3], 1, kMaxDepth, "the depth")},
                                 .rounds = 3});
  const test::Picks picks = test::run_as_one_kernel(of, /*in_bulk=*/true);
  fmt::print("{}: {} positions\n", test::describe(of), picks.size());
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
