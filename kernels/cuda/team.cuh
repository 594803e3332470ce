#pragma once

// A team is the blocks that work on one row together. Its member 0 is the leader. Members send
// each other single words, into shared memory, each under one of a few signals.
//
// A signal must not be sent again until every warp of the receiver has taken the last one. The
// order in which a row uses them sees to that: each needs an answer to the one before.

#include <cooperative_groups.h>

#include <cuda/ptx>

#include "kernels/cuda/geometry.hpp"

namespace lockstep {

enum class Signal {
  bounds,  ///< From every member to every member.
  offers,  ///< From every warp to the leader.
  cut,     ///< From the leader to the others.
  slot,    ///< From the leader to every member.
};

/// A member's shared memory for its signals.
struct Signals {
  std::uint64_t barriers[4];
};

/// One block, for GPUs without clusters. The functions are described in ClusterTeam.
class BlockTeam {
 public:
  static constexpr int kBlocks = 1;

  __device__ BlockTeam(Signals& /*signals*/, const Patience& /*patience*/) {}
  __device__ static void assemble() { __syncthreads(); }
  __device__ static void disband() { __syncthreads(); }
  __device__ static int member() { return 0; }
  __device__ static void sync() { __syncthreads(); }

  template <class T>
  __device__ static void send(Signal, int /*member*/, T& place, T word) {
    place = word;
  }
  __device__ static void receive(Signal, int /*words*/) { __syncthreads(); }

  __device__ static int reserve(int& count, int words) { return atomicAdd(&count, words); }
  __device__ static void finish_offers(int /*words*/) { __syncthreads(); }
};

#if __CUDA_ARCH__ >= 900

/// A thread block cluster. A signal is an mbarrier that counts the bytes which have landed. That
/// is much quicker than a cluster barrier, whose fence waits for all of memory.
class ClusterTeam {
 public:
  static constexpr int kBlocks = kClusterBlocks;

  /// Every thread makes one, and calls assemble() before anything else.
  __device__ ClusterTeam(Signals& signals, const Patience& patience)
      : signals_(signals), patience_(patience) {
    if (threadIdx.x == 0) {
      for (const Signal signal : {Signal::bounds, Signal::cut, Signal::slot}) {
        cuda::ptx::mbarrier_init(barrier(signal), 1);
      }
      cuda::ptx::mbarrier_init(barrier(Signal::offers), kBlocks * kBlockWarps);
      cuda::ptx::fence_mbarrier_init(cuda::ptx::sem_release, cuda::ptx::scope_cluster);
    }
    __syncwarp();
    __cluster_barrier_arrive_relaxed();
  }

  /// Waits until every member has started, and synchronises the block.
  __device__ static void assemble() {
    __syncthreads();
    __cluster_barrier_wait();
  }

  /// Synchronises the block, and keeps its shared memory alive until no member can address it.
  __device__ static void disband() {
    __cluster_barrier_arrive_relaxed();
    assemble();
  }

  __device__ static int member() { return static_cast<int>(blockIdx.x % kBlocks); }

  /// A barrier for the whole team that also orders global memory.
  __device__ static void sync() { cooperative_groups::cluster_group::sync(); }

  /// Writes a member's copy of a 4-byte variable.
  template <class T>
  __device__ void send(Signal signal, int member, T& place, T word) const {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                 :
                 : "r"(address_in(member, &place)), "r"(word),
                   "r"(address_in(member, barrier(signal)))
                 : "memory");
  }

  /// The whole block waits for this many words.
  __device__ void receive(Signal signal, int words) {
    if (threadIdx.x == kBlockThreads - 1) announce(signal, member(), words);
    await(signal);
  }

  /// Adds to the leader's count, and returns what it was.
  __device__ static int reserve(int& count, int words) {
    int before;
    asm volatile("atom.relaxed.cluster.shared::cluster.add.s32 %0, [%1], %2;"
                 : "=r"(before)
                 : "r"(address_in(0, &count)), "r"(words)
                 : "memory");
    return before;
  }

  /// Every warp says how many words it has offered. The leader waits for all of them.
  __device__ void finish_offers(int words) {
    if (threadIdx.x % kWarpThreads == 0) announce(Signal::offers, 0, words);
    if (member() == 0) await(Signal::offers);
  }

 private:
  __device__ std::uint64_t* barrier(Signal signal) const {
    return &signals_.barriers[static_cast<int>(signal)];
  }

  __device__ static std::uint32_t address_in(int member, const void* shared) {
    std::uint32_t address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(shared))), "r"(member));
    return address;
  }

  __device__ void announce(Signal signal, int member, int words) const {
    asm volatile("mbarrier.arrive.expect_tx.relaxed.cluster.shared::cluster.b64 _, [%0], %1;"
                 :
                 : "r"(address_in(member, barrier(signal))), "r"(words * 4)
                 : "memory");
  }

  __device__ void await(Signal signal) {
    const std::uint32_t parity = parities_ >> static_cast<int>(signal) & 1;
    parities_ ^= 1U << static_cast<int>(signal);
    std::uint64_t start = 0;
    while (!cuda::ptx::mbarrier_try_wait_parity(barrier(signal), parity)) {
      // Every member's own waits are bounded, so only a bug can keep a signal away for this long.
      constexpr std::uint64_t kSpareNanoseconds = 20'000'000'000;
      const std::uint64_t now = cuda::ptx::get_sreg_globaltimer();
      if (start == 0) start = now;
      if (now - start > 4 * patience_.nanoseconds + kSpareNanoseconds) __trap();
    }
    // Unlike a plain acquire at this scope, it leaves L1 alone.
    asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" : : : "memory");
  }

  Signals& signals_;
  const Patience& patience_;
  std::uint32_t parities_ = 0;
};

#else

/// Before sm_90 there are no clusters, and the host never launches this team.
class ClusterTeam : public BlockTeam {
 public:
  static constexpr int kBlocks = kClusterBlocks;

  __device__ ClusterTeam(Signals& signals, const Patience& patience)
      : BlockTeam(signals, patience) {
    __trap();
  }
};

#endif

}  // namespace lockstep
