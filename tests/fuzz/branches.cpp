#include "tests/fuzz/branches.hpp"

#include <cstdint>

namespace lockstep::test {
namespace {

constexpr int kBranchBits = 20;

bool branch_seen[1 << kBranchBits];
thread_local std::uintptr_t last_block;
thread_local std::size_t branch_count;

}  // namespace

std::size_t branches_taken() { return branch_count; }

// The compiler calls this at the start of each basic block.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __sanitizer_cov_trace_pc() {
  const auto block = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  bool& seen = branch_seen[((block ^ last_block) * 0x9E3779B97F4A7C15) >> (64 - kBranchBits)];
  last_block = block << 20;
  if (seen) return;
  seen = true;
  ++branch_count;
}

}  // namespace lockstep::test
