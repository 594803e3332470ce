#include <cub/block/block_reduce.cuh>

#include "base/cuda_device.hpp"
#include "base/portable.hpp"
#include "checks/probe/record.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kThreads = 256;

/// Some bytes of a tensor, and what becomes of them.
struct Stretch {
  std::byte* tensor;
  std::byte* kept;  ///< Or null.
  bool live;        ///< Otherwise zeros are kept.
  bool poisoned;
  std::uint8_t poison;
  unsigned blocks;

  /// Does the bytes from `first` up to `end` that make up whole Units, and returns where they end.
  template <class Unit>
  __device__ std::size_t copy_units(std::size_t first, std::size_t end) const {
    Unit garbage;
    memset(&garbage, poison, sizeof(Unit));
    const std::size_t units = (end - first) / sizeof(Unit);
    for (std::size_t at = blockIdx.x * kThreads + threadIdx.x; at < units;
         at += blocks * kThreads) {
      Unit& unit = reinterpret_cast<Unit*>(tensor + first)[at];
      if (kept != nullptr) reinterpret_cast<Unit*>(kept + first)[at] = live ? unit : Unit{};
      if (poisoned) unit = garbage;
    }
    return first + units * sizeof(Unit);
  }

  __device__ void copy(std::size_t first, std::size_t end) const {
    const bool aligned = (reinterpret_cast<std::uintptr_t>(tensor) | first) % sizeof(uint4) == 0;
    copy_units<std::byte>(aligned ? copy_units<uint4>(first, end) : first, end);
  }
};

/// A block takes a piece at a time.
__device__ void keep_digests(const RingCopy& copy, const std::byte* tensor, std::size_t live,
                             std::uint64_t* kept) {
  using Sum = cub::BlockReduce<std::uint64_t, kThreads>;
  __shared__ Sum::TempStorage scratch;
  for (unsigned piece = blockIdx.x; piece < copy.bytes / sizeof(*kept); piece += copy.blocks()) {
    const bool is_live = piece < live / sizeof(*kept);
    const std::uint64_t digest =
        Sum(scratch).Sum(is_live ? copy.digest(tensor, piece, threadIdx.x, kThreads) : 0);
    if (threadIdx.x == 0) kept[piece] = digest;
    __syncthreads();
  }
}

/// Each tensor has a row of blocks, of which it may leave some idle.
__global__ void record_kernel(const __grid_constant__ RecordJob job) {
  const SlotHeader header = job.next_header();
  const std::uint64_t round = header.sequence - 1;
  const RingCopy copy = job.copies[blockIdx.y];
  if (blockIdx.x >= copy.blocks()) return;
  std::byte* kept = copy.kept.data == nullptr ? nullptr : copy.kept.slot(round);
  const std::size_t live = copy.live_bytes(header.live_rows);
  std::byte* tensor = job.tensor_of(copy);
  if (copy.slice_bytes != 0) {
    keep_digests(copy, tensor, live, reinterpret_cast<std::uint64_t*>(kept));
  } else {
    Stretch{tensor, kept, true, copy.poisoned, job.poison, copy.blocks()}.copy(0, live);
    Stretch{tensor, kept, false, copy.poisoned, job.poison, copy.blocks()}.copy(live, copy.bytes);
  }

  // The count may rise only when every block that needs it has read it.
  __syncthreads();
  if (threadIdx.x != 0) return;
  if (job.published) __threadfence_system();
  const unsigned last = job.all_blocks - 1;
  if (atomicInc(job.retired, last) != last) return;
  *reinterpret_cast<SlotHeader*>(job.ring.slot(round)) = header;
  *job.count = header.sequence;
  if (job.published) __threadfence_system();
  if (job.progress != nullptr) *job.progress = header.sequence;
  // A reader must see that before any store of the next round.
  if (job.published) __threadfence_system();
}

void record(void* stream, const RecordJob& job) {
  record_kernel<<<dim3(job.most_blocks, job.copy_count), kThreads, 0,
                  static_cast<cudaStream_t>(stream)>>>(job);
  LOCKSTEP_CUDA(cudaGetLastError());
}

}  // namespace

Record gpu_recorder() {
  load_kernel(record_kernel);
  return record;
}

}  // namespace lockstep
