#pragma once

// A warp brings a panel of weights into shared memory, through a ring of chunks.

#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/signals.cuh"

namespace lockstep {

inline constexpr int kChunkTerms = kRankStep;
inline constexpr int kRingChunks = 2;

/// Some terms of a panel, with a pair of columns for each lane.
struct alignas(16) Chunk {
  std::uint32_t weights[kChunkTerms][kWarpThreads];
};

using ChunkRing = Chunk[kRingChunks];
using ChunkSignals = Signal[kRingChunks];

// There are two ways to copy a chunk. A warp awaits them in the order in which it started them, and
// synchronises before it starts one in the same place. One that does not exist still takes its
// turn.

/// Each lane copies its share.
class LaneCopier {
 public:
  LaneCopier() = default;
  __device__ LaneCopier(const SelectJob& /*job*/, ChunkSignals& /*arrivals*/) {}

  __device__ static void start(Chunk* ring, int place, const Chunk* from, bool exists) {
    constexpr int kVectors = sizeof(Chunk) / sizeof(uint4);
#pragma unroll
    for (int first = 0; first < kVectors && exists; first += kWarpThreads) {
      __pipeline_memcpy_async(reinterpret_cast<uint4*>(ring + place) + first + lane_id(),
                              reinterpret_cast<const uint4*>(from) + first + lane_id(),
                              sizeof(uint4));
    }
    __pipeline_commit();
  }

  __device__ static void await(int /*place*/) {
    __pipeline_wait_prior(kRingChunks - 1);
    __syncwarp();
  }
};

#if __CUDA_ARCH__ >= 900

/// The copy engine does it. The same weights are read at every position and are more than L2 holds,
/// so each would be gone by its next turn. Some stay, because the others are marked to go first. A
/// lane's own copy could carry that mark too, but ptxas 13.0 turns it into an illegal instruction.
class BulkCopier {
 public:
  __device__ BulkCopier(const SelectJob& job, ChunkSignals& arrivals)
      : arrivals_(arrivals), patience_(job.round.patience) {
    asm("createpolicy.fractional.L2::evict_normal.L2::evict_first.b64 %0, %1;"
        : "=l"(policy_)
        : "f"(job.kept_share));
    if (lane_id() == 0) {
      for (Signal& arrival : arrivals) cuda::ptx::mbarrier_init(&arrival, 1);
      cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    }
    __syncwarp();
  }

  __device__ void start(Chunk* ring, int place, const Chunk* from, bool exists) const {
    if (!exists) return;
    // On sm_120 a copy to `shared::cluster` is a function call, around which registers spill.
    asm volatile(
        "{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF;\n"
        "  @one mbarrier.arrive.expect_tx.relaxed.cta.shared::cta.b64 _, [%2], %3;\n"
        "  @one cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint"
        "  [%0], [%1], %3, [%2], %4; }"
        :
        : "r"(shared_address(ring + place)), "l"(from), "r"(shared_address(&arrivals_[place])),
          "n"(sizeof(Chunk)), "l"(policy_)
        : "memory");
  }

  __device__ void await(int place) {
    await_signal(arrivals_[place], parities_ >> place & 1, patience_);
    parities_ ^= 1U << place;
  }

 private:
  ChunkSignals& arrivals_;
  const Patience& patience_;
  std::uint64_t policy_ = 0;
  unsigned parities_ = 0;
};

#else

using BulkCopier = LaneCopier;

#endif

template <class Copier>
class PanelReader {
 public:
  __device__ PanelReader(const Copier& copier, ChunkRing& ring, const Bias& bias)
      : copier_(copier), ring_(ring), bias_(bias) {}

  [[nodiscard]] __device__ int chunks() const { return bias_.rank / kChunkTerms; }

  /// Starts to fill the ring.
  __device__ void open(int panel) {
    panel_ = reinterpret_cast<const Chunk*>(bias_.panel(panel));
#pragma unroll
    for (int chunk = 0; chunk < kRingChunks; ++chunk) start(chunk);
  }

  /// Calls `use(index, chunk)` for each chunk of the open panel.
  __device__ void read(const auto& use) {
#pragma unroll 1
    for (int chunk = 0; chunk < chunks(); ++chunk) {
      copier_.await(place_of(chunk));
      use(chunk, ring_[place_of(chunk)]);
      __syncwarp();
      start(chunk + kRingChunks);
    }
  }

 private:
  __device__ static int place_of(unsigned chunk) { return chunk % kRingChunks; }

  __device__ void start(int chunk) {
    copier_.start(ring_, place_of(chunk), panel_ + chunk, chunk < chunks());
  }

  Copier copier_;
  ChunkRing& ring_;
  const Bias& bias_;
  const Chunk* panel_ = nullptr;
};

}  // namespace lockstep
