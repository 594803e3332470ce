// A drafter that breaks the rule which its option `way` names.

#include <lockstep/drafter.h>

#include <cstdio>
#include <cuda/ptx>
#include <string_view>

namespace {

bool goes(lockstep_context* c, std::string_view way) { return c->option(c, "way") == way; }

/// It ignores the abort word, and ends by itself.
__global__ void spin() {
  constexpr std::uint64_t kNanoseconds = 20'000'000'000;
  const std::uint64_t start = cuda::ptx::get_sreg_globaltimer();
  while (cuda::ptx::get_sreg_globaltimer() - start < kNanoseconds) {
  }
}

lockstep_error prepare(lockstep_context* c, lockstep_shape) {
  static int on_host = 0;
  const lockstep_tensor flag{"flag", LOCKSTEP_ZERO, LOCKSTEP_I32,
                             goes(c, "host-pointer") ? &on_host : nullptr};
  c->watch(c, &flag);
  return nullptr;
}

lockstep_error enqueue(lockstep_context* c, lockstep_shape) {
  const auto stream = static_cast<cudaStream_t>(c->stream);
  const bool spins = goes(c, "spins") && c->rank == 1;
  if (spins) spin<<<1, 1, 0, stream>>>();
  if (cudaStreamSynchronize(stream) != cudaSuccess && spins)
    std::fputs("the kernel was ended\n", stderr);
  return nullptr;
}

}  // namespace

LOCKSTEP_DESCRIBE(it) {
  *it->drafter = {.backends = LOCKSTEP_CUDA, .prepare = prepare, .enqueue = enqueue};
  return nullptr;
}
