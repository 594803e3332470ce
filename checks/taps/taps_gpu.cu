#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <algorithm>
#include <cuda/atomic>
#include <cuda/ptx>

#include "base/cuda_device.hpp"
#include "checks/taps/graph_overlap.hpp"
#include "checks/taps/ring.hpp"

namespace lockstep {
namespace {

namespace groups = cooperative_groups;

constexpr unsigned kTapThreads = 256;  ///< For each tensor of a block.
constexpr unsigned kTapWarps = kTapThreads / 32;
constexpr unsigned kTripWords = 8;  ///< A thread loads so many at a time.
constexpr unsigned kTripBytes = kTapThreads * kTripWords * kWordBytes;

template <cuda::thread_scope kScope>
__device__ auto shared_word(std::uint64_t& word) {
  return cuda::atomic_ref<std::uint64_t, kScope>(word);
}

__device__ std::uint64_t reserve_entries(TapState& state, unsigned count) {
  return shared_word<cuda::thread_scope_device>(state.next)
      .fetch_add(count, cuda::memory_order_relaxed);
}

/// It waits only if the reader is a whole ring behind. `room` is an earlier TapState::room.
__device__ void write_when_free(const TapJob& job, std::uint64_t number, std::uint64_t room,
                                const TapEntry& entry) {
  constexpr auto kRelaxed = cuda::memory_order_relaxed;
  for (std::uint64_t start = 0; number >= room;) {
    const std::uint64_t now = cuda::ptx::get_sreg_globaltimer();
    if (start == 0) start = now;
    room = shared_word<cuda::thread_scope_system>(job.ring->taken).load(kRelaxed) + TapRing::kSlots;
    if (number >= room && now - start > TapRing::kPatienceNanoseconds) {
      shared_word<cuda::thread_scope_system>(job.ring->was_overrun).store(1, kRelaxed);
      room = TapRing::kAbandoned;
    }
    room = max(room,
               shared_word<cuda::thread_scope_device>(job.state->room).fetch_max(room, kRelaxed));
  }
  job.write(number, entry);
}

__device__ Digest sum_over_warp(const Digest& own) {
  const auto warp = groups::tiled_partition<32>(groups::this_thread_block());
  const auto total = [&warp]<class T>(T value) {
    return groups::reduce(warp, value, groups::plus<T>());
  };
  return {total(own.sum), total(own.nans), total(own.plus_infinities), total(own.minus_infinities)};
}

/// By the whole block, once it holds its last words: the engine's next kernel may now overwrite the
/// tensors. See graph_overlap.hpp.
__device__ void let_engine_go_on(const std::array<std::uint64_t, kTripWords>& words) {
  std::uint64_t all = 0;
  for (const std::uint64_t word : words) all |= word;
  __syncthreads_or(static_cast<int>(all != 0));  // The vote needs the loads to have ended.
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// This thread's share. Padding rows are read too, so that no load waits to hear where they begin.
__device__ Digest digest_share(const TappedTensor& tensor, std::uint64_t live_rows,
                               unsigned trips) {
  const std::size_t stride = gridDim.x * kTapThreads;
  std::size_t at = blockIdx.x * kTapThreads + threadIdx.x;
  Digest digest;
#pragma unroll 1
  for (unsigned trip = 1; trip <= trips; ++trip) {
    const auto words = load_words<kTripWords>(tensor.data, tensor.bytes, at, stride);
    if (trip == trips) let_engine_go_on(words);
    const std::uint64_t live_bytes = tensor.live_bytes(live_rows);
    for (const std::uint64_t word : words) {
      if (at * kWordBytes >= live_bytes) break;
      const std::uint64_t spare = kWordBytes - min(live_bytes - at * kWordBytes, kWordBytes);
      add_word(word & ~std::uint64_t{0} >> 8 * spare, at, tensor.lanes, digest);
      at += stride;
    }
  }
  return digest;
}

/// Each block digests a share of every tensor, and writes entries of its own, which the reader adds
/// up. So no block waits for another, and the counter is fetched while the loads are under way.
__global__ void __launch_bounds__(kTapThreads* TapJob::kMaxTensors)
    digest_kernel(const __grid_constant__ TapJob job, unsigned trips) {
  __shared__ std::uint64_t first_entry;
  __shared__ alignas(Digest)
      std::byte warp_storage[TapJob::kMaxTensors][kTapWarps * sizeof(Digest)];
  auto* by_warp = reinterpret_cast<Digest*>(warp_storage[threadIdx.y]);
  const bool is_first = threadIdx.x == 0 && threadIdx.y == 0;
  const std::uint64_t reserved = is_first ? reserve_entries(*job.state, blockDim.y) : 0;
  const std::uint64_t room = job.state->room;
  const std::uint64_t live_rows = job.state->live_rows;
  const Digest share = sum_over_warp(digest_share(job.tensors[threadIdx.y], live_rows, trips));
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = share;
  if (is_first) first_entry = reserved;
  __syncthreads();
  if (threadIdx.x != 0) return;

  TappedTensor tensor = job.tensors[threadIdx.y];
  tensor.cut_padding(live_rows);
  Digest digest = blockIdx.x == 0 ? tensor.known : Digest{};
  for (unsigned warp = 0; warp < kTapWarps; ++warp) digest.add(by_warp[warp]);
  write_when_free(job, first_entry + threadIdx.y, room, tensor.part(digest, gridDim.x));
  if (is_first && blockIdx.x == 0 && job.live_rows != 0) job.state->live_rows = job.live_rows;
}

__global__ void keep_kernel(const __grid_constant__ TapJob job, int index) {
  TappedTensor tensor = job.tensors[index];
  tensor.cut_padding(job.state->live_rows);
  for (std::uint64_t offset = threadIdx.x * TapEntry::kKeptBytes; offset < tensor.bytes;
       offset += blockDim.x * TapEntry::kKeptBytes) {
    write_when_free(job, reserve_entries(*job.state, 1), job.state->room, tensor.kept_from(offset));
  }
}

/// More blocks end sooner, but each costs an entry. So the larger a tensor is, the more a block
/// takes.
unsigned blocks_for(std::uint64_t bytes) {
  const auto taking = [bytes](std::uint64_t each, std::uint64_t most) {
    return std::min(divide_up(bytes, each), most);
  };
  return std::max(
      {taking(kTripBytes / 4, 16), taking(kTripBytes, 32), taking(4 * kTripBytes, 512)});
}

void launch_taps(void* stream_handle, const TapJob& job) {
  auto* const stream = static_cast<cudaStream_t>(stream_handle);
  overlap_last_tap(stream);
  std::uint64_t most_bytes = 1;
  for (int index = 0; index < job.count; ++index) {
    most_bytes = std::max(most_bytes, job.tensors[index].bytes);
    if (job.tensors[index].is_kept) keep_kernel<<<1, kTapThreads, 0, stream>>>(job, index);
  }
  const unsigned blocks = blocks_for(most_bytes);
  const auto trips =
      static_cast<unsigned>(divide_up<std::uint64_t>(most_bytes, blocks * kTripBytes));
  digest_kernel<<<blocks, dim3(kTapThreads, job.count), 0, stream>>>(job, trips);
  LOCKSTEP_CUDA(cudaGetLastError());
  note_last_tap(stream);
}

}  // namespace

LaunchTaps gpu_taps() {
  load_kernel(digest_kernel);
  load_kernel(keep_kernel);
  return launch_taps;
}

}  // namespace lockstep
