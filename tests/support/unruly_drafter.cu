// A drafter that breaks the rule which its option `way` names.

#include <lockstep/drafter.h>

#include <cstdio>
#include <cuda/ptx>
#include <string_view>

namespace {

bool goes(lockstep_context* c, std::string_view way) { return c->option(c, "way") == way; }

int* on_device = nullptr;
int* pinned = nullptr;
cudaStream_t side = nullptr;
cudaEvent_t handover = nullptr;
int round_number = -1;  ///< Until the warm-up is over.

/// It ignores the abort word, and ends by itself.
__global__ void spin() {
  constexpr std::uint64_t kNanoseconds = 20'000'000'000;
  const std::uint64_t start = cuda::ptx::get_sreg_globaltimer();
  while (cuda::ptx::get_sreg_globaltimer() - start < kNanoseconds) {
  }
}

__global__ void idle() {}

lockstep_error prepare(lockstep_context* c, lockstep_shape) {
  static int on_host = 0;
  const lockstep_tensor flag{"flag", LOCKSTEP_ZERO, LOCKSTEP_I32,
                             goes(c, "host-pointer") ? &on_host : nullptr};
  on_device = static_cast<int*>(c->watch(c, &flag));
  cudaMallocHost(&pinned, sizeof(int));
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&handover, cudaEventDisableTiming);
  return nullptr;
}

lockstep_error reset(lockstep_context*) {
  round_number = 0;
  return nullptr;
}

void break_the_quiet(lockstep_context* c, cudaStream_t stream) {
  static int pageable = 0;
  void* memory = nullptr;
  cudaLibrary_t library = nullptr;
  if (goes(c, "allocates")) cudaMalloc(&memory, 1);
  if (goes(c, "loads")) {
    cudaLibraryLoadData(&library, ".version 8.0\n.target sm_80\n.address_size 64\n", nullptr,
                        nullptr, 0, nullptr, nullptr, 0);
  }
  if (goes(c, "loads-lazily")) idle<<<1, 1, 0, stream>>>();
  if (goes(c, "copies")) cudaMemcpy(pinned, on_device, sizeof(int), cudaMemcpyDeviceToHost);
  if (goes(c, "copies-to-pageable"))
    cudaMemcpyAsync(&pageable, on_device, sizeof(int), cudaMemcpyDeviceToHost, stream);
}

/// What a drafter may do: use a stream that is joined to its own, and copy to pinned memory.
void keep_the_quiet(cudaStream_t stream) {
  cudaEventRecord(handover, stream);
  cudaStreamWaitEvent(side, handover);
  idle<<<1, 1, 0, side>>>();
  cudaEventRecord(handover, side);
  cudaStreamWaitEvent(stream, handover);
  cudaMemcpyAsync(pinned, on_device, sizeof(int), cudaMemcpyDeviceToHost, stream);
}

lockstep_error enqueue(lockstep_context* c, lockstep_shape) {
  const auto stream = static_cast<cudaStream_t>(c->stream);
  if (round_number >= 0 && round_number++ == 5 && c->rank == 1) break_the_quiet(c, stream);
  if (goes(c, "behaves")) keep_the_quiet(stream);
  if (goes(c, "escapes") && c->rank == 1) idle<<<1, 1, 0, side>>>();
  if (!goes(c, "synchronises") && !goes(c, "spins")) return nullptr;

  const bool spins = goes(c, "spins") && c->rank == 1;
  if (spins) spin<<<1, 1, 0, stream>>>();
  if (cudaStreamSynchronize(stream) != cudaSuccess && spins)
    std::fputs("the kernel was ended\n", stderr);
  return nullptr;
}

}  // namespace

LOCKSTEP_DESCRIBE(it) {
  *it->drafter = {
      .backends = LOCKSTEP_CUDA, .prepare = prepare, .enqueue = enqueue, .reset = reset};
  return nullptr;
}
