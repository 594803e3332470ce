#pragma once

// A worker's second job. A cache miss is known only on the device, and needs the whole GPU to read
// the weights. Before each position every row places an order, which is empty for a hit; once all
// are in, the workers fill the others in one pass. A row that hits never waits.

#include "kernels/cuda/bias.cuh"
#include "kernels/row.hpp"

namespace lockstep {

/// Names one position of one launch. Position p has the launch's first stamp plus p.
using Stamp = std::uint64_t;

/// An order is a stamp above a token, or above this.
inline constexpr int kEmptyOrder = kMaxVocab;
inline constexpr int kOrderBits = kIdBits + 1;

/// A worker's shared memory.
struct ServeScratch {
  FactorStage stages[kScorerWarps];
  ChunkSignals arrivals[kScorerWarps];
  // The orders of one position that are not empty.
  int tokens[kMaxBatch];
  int rows[kMaxBatch];
  int warp_counts[kScorerWarps];
  alignas(128) ChunkRing rings[kScorerWarps];
};

/// Every block counts the launches for itself, which is quicker than agreeing on their number.
__device__ inline Stamp first_stamp(const SelectJob& job) {
  return job.round.bias.rank == 0 ? 0 : job.book.stamps_used[blockIdx.x] + 1;
}

/// One thread of every block must call this, once all that need it have read their first stamp.
__device__ inline void use_stamps(const SelectJob& job, Stamp first) {
  if (job.round.bias.rank != 0) job.book.stamps_used[blockIdx.x] = first - 1 + kMaxDepth;
}

__device__ inline auto order_of(const SelectJob& job, int row, int position) {
  return atomically<cuda::thread_scope_device>(
      job.book.orders[position * job.round.shape.batch + row]);
}

/// The row's earlier bias has been read by then, since its token has been chosen from it.
__device__ inline void place_order(const SelectJob& job, Stamp first, const Row& row, int position,
                                   bool misses) {
  if (job.round.bias.rank == 0) return;
  order_of(job, row.index, position)
      .store((first + position) << kOrderBits | (misses ? row.previous : kEmptyOrder),
             cuda::memory_order_relaxed);
  // The factors can be on their way while the order is.
  constexpr int kHalfLine = 32;
  const Bias& bias = job.round.bias;
#pragma unroll 1
  for (int term = 0; misses && term < bias.rank; term += kHalfLine) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(bias.factors(row.previous) + term));
  }
}

/// A warp waits until every worker has finished a position. False if that took too long. They may
/// be waiting for a row that waits for a peer, and then the exchange must be first to give up.
__device__ inline bool await_workers(const SelectJob& job, Stamp stamp) {
  constexpr int kLoads = 4;
  Patience patience = job.round.patience;
  patience.nanoseconds += patience.nanoseconds / 2;
  for (DeviceWait wait(patience); !__any_sync(kWholeWarp, wait.expired());) {
    Stamp earliest = stamp;
    // Every lane makes the same loads, some of them twice, so that they are all in flight together.
#pragma unroll 1
    for (int first = 0; first < job.workers; first += kLoads * kWarpThreads) {
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        const int worker = min(first + load * kWarpThreads + lane_id(), job.workers - 1);
        const auto served = atomically<cuda::thread_scope_device>(job.book.served[worker]);
        earliest = min(earliest, served.load(cuda::memory_order_relaxed));
      }
    }
    if (__any_sync(kWholeWarp, earliest < stamp)) continue;
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.acquire.gpu;" : : : "memory");  // The library's would wait for stores too.
#else
    cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
#endif
    __syncwarp();
    return true;
  }
  return false;
}

/// By a whole warp, which stays together: each thread gets its row's order, or -1 if that took too
/// long. The wait outlasts the exchange that it follows, which thus reports a silent peer.
__device__ inline int await_order(const SelectJob& job, Stamp stamp, int position) {
  const int row = static_cast<int>(threadIdx.x);
  Patience patience = job.round.patience;
  patience.nanoseconds *= 2;
  for (DeviceWait wait(patience); !__any_sync(kWholeWarp, wait.expired()); __nanosleep(100)) {
    const std::uint64_t order = row < job.round.shape.batch
                                    ? order_of(job, row, position).load(cuda::memory_order_relaxed)
                                    : stamp << kOrderBits | kEmptyOrder;
    if (__all_sync(kWholeWarp, order >> kOrderBits == stamp))
      return static_cast<int>(order % (1 << kOrderBits));
  }
  return -1;
}

/// Lists the threads' orders by row, so that every worker makes the same list.
__device__ inline int list_orders(int order, ServeScratch& scratch) {
  const int warp = static_cast<int>(threadIdx.x / kWarpThreads);
  const unsigned wanted = __ballot_sync(kWholeWarp, order != kEmptyOrder);
  if (lane_id() == 0) scratch.warp_counts[warp] = __popc(wanted);
  sync_scorers();
  int place = __popc(wanted & cuda::ptx::get_sreg_lanemask_lt());
  int count = 0;
  for (int other = 0; other < kScorerWarps; ++other) {
    if (other == warp) place += count;
    count += scratch.warp_counts[other];
  }
  if (order != kEmptyOrder) {
    scratch.tokens[place] = order;
    scratch.rows[place] = static_cast<int>(threadIdx.x);
  }
  sync_scorers();
  return count;
}

template <class Copier>
__device__ void serve_bias(const SelectJob& job, int worker, ServeScratch& scratch) {
  const Stamp first = first_stamp(job);
  const Round& round = job.round;
  sync_scorers();  // The scratch was the sifter's.
  PanelReader reader(Copier(job, scratch.arrivals[warp_id()]), scratch.rings[warp_id()],
                     round.bias);
  if (threadIdx.x == 0) use_stamps(job, first);
#pragma unroll 1
  for (int position = job.first_position; position < job.end_position; ++position) {
    const Stamp stamp = first + position;
    const int order = await_order(job, stamp, position);
    if (!poll_scorers(order != kEmptyOrder)) continue;
    if (poll_scorers(order < 0)) break;

    const BiasOrders orders{scratch.tokens, scratch.rows, list_orders(order, scratch),
                            round.computed_bias};
    fill_orders(round.bias, orders, worker, job.workers, reader, scratch.stages[warp_id()]);
    sync_scorers();
    if (threadIdx.x == 0) {
      atomically<cuda::thread_scope_device>(job.book.served[worker])
          .store(stamp, cuda::memory_order_release);
    }
  }
}

}  // namespace lockstep
