#pragma once

#include <cuda/atomic>
#include <cuda/ptx>

#include "kernels/cuda/geometry.hpp"

namespace lockstep {

__device__ inline int lane_id() { return static_cast<int>(threadIdx.x % kWarpThreads); }

/// The shuffle shows the compiler that a branch on the result keeps the warp together.
__device__ inline int warp_id() {
  return __shfl_sync(kWholeWarp, static_cast<int>(threadIdx.x / kWarpThreads), 0);
}

/// The same for an answer that all lanes have.
__device__ inline bool alike(bool answer) { return __any_sync(kWholeWarp, answer); }

/// Keeps work where it stands: neither put off until after a wait, nor done early and spilled.
template <class Word>
__device__ Word settled(Word value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// As PTX takes it.
__device__ inline std::uint32_t shared_address(const void* shared) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
}

template <cuda::thread_scope kScope, class T>
__device__ cuda::atomic_ref<T, kScope> atomically(const T& word) {
  return cuda::atomic_ref<T, kScope>(const_cast<T&>(word));
}

/// The best kSupport of two lists that are best first, one entry a lane, in bitonic order.
template <class T>
__device__ T best_of_both(T first, T second) {
  return max(first, __shfl_xor_sync(kWholeWarp, second, kSupport - 1));
}

/// The same of any number of lists, and best first, by a tree of bitonic merges. Those of one level
/// advance together, which hides their latencies.
template <std::size_t kCount>
__device__ unsigned highest_keys(const std::array<unsigned, kCount>& lists) {
  if constexpr (kCount == 1) {
    return lists[0];
  } else {
    constexpr int kMerges = kCount / 2;
    std::array<unsigned, kCount - kMerges> fewer;
    fewer.back() = lists.back();
#pragma unroll
    for (int at = 0; at < kMerges; ++at) fewer[at] = best_of_both(lists[2 * at], lists[2 * at + 1]);
#pragma unroll
    for (int distance = kSupport / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (int at = 0; at < kMerges; ++at) {
        const unsigned other = __shfl_xor_sync(kWholeWarp, fewer[at], distance);
        fewer[at] = (lane_id() & distance) == 0 ? max(fewer[at], other) : min(fewer[at], other);
      }
    }
    return highest_keys(fewer);
  }
}

/// Bounds a spin by elapsed time.
class DeviceWait {
 public:
  __device__ explicit DeviceWait(const Patience& patience) : patience_(patience) {}

  /// Most waits end within a few polls, and those pay for nothing but a counter.
  __device__ bool expired() {
    if (++polls_ % kPollsPerLook != 0) return false;
    const std::uint64_t now = cuda::ptx::get_sreg_globaltimer();
    if (start_ == 0) start_ = now;
    const auto [limit, abort, stall] = patience_;
    if (atomically<cuda::thread_scope_device>(stall->kind).load(kRelaxed) != 0) return true;
    if (now - start_ > limit) return true;
    // The abort word is in host memory, a trip over PCIe away.
    return abort != nullptr && polls_ % kPollsPerTrip == 0 &&
           atomically<cuda::thread_scope_system>(*abort).load(kRelaxed) != 0;
  }

 private:
  static constexpr auto kRelaxed = cuda::memory_order_relaxed;
  static constexpr unsigned kPollsPerLook = 64;
  static constexpr unsigned kPollsPerTrip = 64 * kPollsPerLook;

  const Patience& patience_;
  std::uint64_t start_ = 0;
  unsigned polls_ = 0;
};

/// The Port of kernels/exchange.hpp on a GPU: the lanes are the threads of a converged warp.
class WarpPort {
 public:
  template <class T>
  struct PerLane {
    T value;
    __device__ T& operator[](int) { return value; }
    __device__ const T& operator[](int) const { return value; }
  };

  struct Wait {
    DeviceWait wait;
    __device__ bool expired() { return __any_sync(kWholeWarp, wait.expired()); }
  };

  __device__ explicit WarpPort(const Patience& patience) : patience_(patience) {}

  __device__ static void each(const auto& action) { action(lane_id()); }
  __device__ static bool any(const auto& test) { return __any_sync(kWholeWarp, test(lane_id())); }
  __device__ static bool all(const auto& test) { return __all_sync(kWholeWarp, test(lane_id())); }

  template <class T>
  __device__ static PerLane<T> reversed(PerLane<T> values) {
    return {__shfl_xor_sync(kWholeWarp, values.value, kSupport - 1)};
  }

  __device__ static PerLane<Candidate> best_of(const std::array<PerLane<Candidate>, 1>& lists) {
    return lists[0];
  }

  /// It merges keys of half a candidate's size, which takes a third of the instructions. A key is a
  /// level above the complement of its place in all the lists, which orders ties as the ids do.
  template <std::size_t kCount>
  __device__ static PerLane<Candidate> best_of(
      const std::array<PerLane<Candidate>, kCount>& lists) {
    std::array<unsigned, kCount> keys;
#pragma unroll
    for (int at = 0; at < kCount; ++at)
      keys[at] = unsigned{level_in(lists[at].value)} << 16 | (0xFFFF - at * kSupport - lane_id());
    const unsigned key = highest_keys(keys);
    const unsigned place = ~key & 0xFFFF;
    unsigned bits = 0;
#pragma unroll
    for (int at = 0; at < kCount; ++at) {
      const auto low = static_cast<unsigned>(lists[at].value);
      const unsigned there = __shfl_sync(kWholeWarp, low, place % kSupport);
      bits = place / kSupport == at ? there : bits;
    }
    return {Candidate{key >> 16} << kIdBits | bits % kMaxVocab};
  }

  // Plain system-scope accesses and no read-modify-write, which PCIe peers lack.
  __device__ static Word load(const Word* from) {
    Word word;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(word) : "l"(from) : "memory");
    return word;
  }
  __device__ static void store(Word* to, Word word) {
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" : : "l"(to), "l"(word) : "memory");
  }

  __device__ Wait begin_wait() const { return {DeviceWait(patience_)}; }

  __device__ void give_up(const Stall& stall) const {
    Stall& first = *patience_.stall;
    std::uint64_t none = 0;
    if (!atomically<cuda::thread_scope_device>(first.kind)
             .compare_exchange_strong(none, stall.kind, cuda::memory_order_relaxed)) {
      return;
    }
    first.row = stall.row;
    first.awaited = stall.awaited;
    first.seen = stall.seen;
    first.sender = stall.sender;
  }

 private:
  const Patience& patience_;
};

using WarpProposal = Proposal<WarpPort>;

}  // namespace lockstep
