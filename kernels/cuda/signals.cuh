#pragma once

// How the warps of one block wait for each other.

#include <cuda/ptx>

#include "kernels/cuda/port.cuh"

namespace lockstep {

__device__ inline void sync_scorers() {
  asm volatile("barrier.sync 1, %0;" : : "n"(kScorers) : "memory");
}

/// The same, and whether any of them says yes.
__device__ inline bool poll_scorers(bool answer) {
  unsigned any;
  asm volatile(
      "{ .reg .pred yes; setp.ne.u32 yes, %1, 0;\n"
      "  barrier.red.or.pred yes, 2, %2, yes; selp.u32 %0, 1, 0, yes; }"
      : "=r"(any)
      : "r"(unsigned{answer}), "n"(kScorers)
      : "memory");
  return alike(any != 0);
}

/// An mbarrier. Its phases are told apart by their parity, so it must not be sent again until every
/// receiver has taken the last one.
using Signal = std::uint64_t;

__device__ inline bool has_come(Signal& signal, unsigned parity) {
#if __CUDA_ARCH__ >= 900
  return cuda::ptx::mbarrier_try_wait_parity(&signal, parity);
#else
  return cuda::ptx::mbarrier_test_wait_parity(&signal, parity);
#endif
}

/// By a whole warp.
__device__ inline void await_signal(Signal& signal, unsigned parity, const Patience& patience) {
  // Every sender's own waits are bounded, so only a bug can keep a signal away for this long.
  constexpr std::uint64_t kSpareNanoseconds = 20'000'000'000;
  std::uint64_t start = 0;
  for (unsigned polls = 1; !__all_sync(kWholeWarp, has_come(signal, parity)); ++polls) {
    if (polls % 64 != 0) continue;
    const std::uint64_t now = cuda::ptx::get_sreg_globaltimer();
    if (start == 0) start = now;
    if (__any_sync(kWholeWarp, now - start > 4 * patience.nanoseconds + kSpareNanoseconds))
      __trap();
  }
}

/// Where a leader's scorers hand a result to its decider. Each thread has one of these.
///
/// compute-sanitizer's racecheck does not see the order that the barrier gives. So in the kernels
/// that it can run, a signal that it does see is a witness, which proves that order each time.
template <bool kIsWitnessed>
class Meetings {
 public:
  __device__ explicit Meetings(Signal& witness) : witness_(witness) {}

  /// Of the next meeting.
  [[nodiscard]] __device__ unsigned parity() const { return parity_; }

  /// They get here by different instructions, which the shorter `bar.sync` does not allow.
  __device__ void attend() {
    if constexpr (kIsWitnessed) cuda::ptx::mbarrier_arrive(&witness_);
    asm volatile("barrier.sync 2, %0;" : : "n"(kBlockThreads) : "memory");
    if (kIsWitnessed && !has_come(witness_, parity_)) __trap();
    parity_ ^= 1;
  }

 private:
  Signal& witness_;
  unsigned parity_ = 0;
};

}  // namespace lockstep
