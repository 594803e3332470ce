#include "base/cuda_device.hpp"
#include "base/cuda_error.hpp"
#include "rig/rounds/feed_job.hpp"

namespace lockstep {
namespace {

constexpr int kThreads = 256;
constexpr int kThreadVectors = 2;

struct alignas(16) Vector {
  Bf16 logits[kVectorColumns];
};

/// The grid's y and z are position and row.
__global__ void __launch_bounds__(kThreads) feed_kernel(const __grid_constant__ FeedJob job) {
  const int row = static_cast<int>(blockIdx.z);
  const int position = static_cast<int>(blockIdx.y);
  const int first = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  const int step = static_cast<int>(gridDim.x * kThreads);
  const int vectors = job.stride / kVectorColumns;
  if (position == 0 && first == 0) job.feed_row(row);
  if (first == kThreads - 1) job.feed_draw(row, position);

  auto* out = reinterpret_cast<Vector*>(job.logits + job.shape.cell(row, position) * job.stride);
  if (job.staged_logits != nullptr) {
    const auto* staged = reinterpret_cast<const Vector*>(job.staged_row(row, position));
    for (int at = first; at < vectors; at += step) out[at] = staged[at];
    return;
  }
  const LogitRow logits = job.made_up_row(row, position);
  for (int at = first; at < vectors; at += step) {
    Vector vector;
#pragma unroll
    for (int index = 0; index < kVectorColumns; ++index) {
      vector.logits[index] = logits(job.first_column + at * kVectorColumns + index);
    }
    out[at] = vector;
  }
}

void feed(Device& device, const FeedJob& job) {
  const int blocks = divide_up(job.stride, kThreads * kThreadVectors * kVectorColumns);
  feed_kernel<<<dim3(blocks, job.shape.depth, job.shape.batch), kThreads, 0, cuda_stream(device)>>>(
      job);
  LOCKSTEP_CUDA(cudaGetLastError());
}

__global__ void __launch_bounds__(kThreads) noise_kernel(const __grid_constant__ NoiseJob job) {
  const std::size_t index = std::size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index < job.count) job.fill(index);
}

void add_noise(Device& device, const NoiseJob& job) {
  noise_kernel<<<divide_up<std::size_t>(job.count, kThreads), kThreads, 0, cuda_stream(device)>>>(
      job);
  LOCKSTEP_CUDA(cudaGetLastError());
}

__global__ void pause_kernel(const PauseJob job) { job.run(); }

void pause_stream(Device& device, const PauseJob& job) {
  pause_kernel<<<1, 1, 0, cuda_stream(device)>>>(job);
  LOCKSTEP_CUDA(cudaGetLastError());
}

}  // namespace

Feeder gpu_feeder() {
  load_kernel(feed_kernel);
  load_kernel(noise_kernel);
  load_kernel(pause_kernel);
  return {feed, add_noise, pause_stream};
}

}  // namespace lockstep
