#include <algorithm>

#include "base/cuda_device.hpp"
#include "base/cuda_error.hpp"
#include "base/portable.hpp"
#include "checks/probe/record.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kThreads = 256;
constexpr std::size_t kBytesPerBlock = 32 << 10;
constexpr std::size_t kMaxBlocks = 64;

/// Does the bytes from `first` on that make up whole Units, and returns where they end.
template <class Unit>
__device__ std::size_t copy_units(const RingCopy& copy, std::byte* slot, std::uint8_t poison,
                                  std::size_t first) {
  Unit poisoned;
  memset(&poisoned, poison, sizeof(Unit));
  auto* tensor = reinterpret_cast<Unit*>(copy.tensor + first);
  auto* kept = reinterpret_cast<Unit*>(slot + copy.offset + first);
  const std::size_t units = (copy.bytes - first) / sizeof(Unit);
  for (std::size_t at = blockIdx.x * kThreads + threadIdx.x; at < units;
       at += gridDim.x * kThreads) {
    if (copy.offset != 0) kept[at] = tensor[at];
    if (copy.poisoned) tensor[at] = poisoned;
  }
  return first + units * sizeof(Unit);
}

/// Each tensor has a row of blocks.
__global__ void record_kernel(const RecordJob job) {
  const std::uint64_t count = *job.count;
  std::byte* slot = job.ring + count % job.slots * job.slot_bytes;
  const RingCopy copy = job.copies[blockIdx.y];
  const bool aligned = reinterpret_cast<std::uintptr_t>(copy.tensor) % sizeof(uint4) == 0;
  const std::size_t rest = aligned ? copy_units<uint4>(copy, slot, job.poison, 0) : 0;
  copy_units<std::byte>(copy, slot, job.poison, rest);

  // The count may rise only when every block has read it.
  __syncthreads();
  const unsigned last = gridDim.x * gridDim.y - 1;
  if (threadIdx.x != 0 || atomicInc(job.retired, last) != last) return;
  *job.count = *reinterpret_cast<std::uint64_t*>(slot) = count + 1;
  if (job.progress != nullptr) *job.progress = count + 1;
}

void record(Device& device, const RecordJob& job) {
  const auto blocks = std::clamp<std::size_t>(job.largest_copy / kBytesPerBlock, 1, kMaxBlocks);
  record_kernel<<<dim3(blocks, job.copy_count), kThreads, 0, cuda_stream(device)>>>(job);
  LOCKSTEP_CUDA(cudaGetLastError());
}

}  // namespace

Record gpu_recorder() {
  load_kernel(record_kernel);
  return record;
}

}  // namespace lockstep
