#include "ranks/cuda/ipc_link.hpp"

#include <fmt/format.h>

#include <exception>

#include "base/cuda_error.hpp"
#include "base/error.hpp"

namespace lockstep {
namespace {

/// Throws on both ranks if it failed on either.
void require_on_both(const Pair& pair, cudaError_t mine) {
  const cudaError_t theirs = pair.swap_value(mine);
  if (mine == cudaSuccess && theirs == cudaSuccess) return;
  cudaGetLastError();  // The error is handled here, so no later call must see it.
  throw MachineError(
      fmt::format("the ranks can't map each other's GPU memory ({}); use --link nccl",
                  cudaGetErrorString(mine == cudaSuccess ? theirs : mine)));
}

}  // namespace

IpcLink::IpcLink(const Pair& pair, Device& device)
    : pair_(&pair),
      local_(device, kArenaBytes),
      remote_(nullptr, [](void* mapped) { cudaIpcCloseMemHandle(mapped); }) {
  if (!pair.on_one_host()) {
    throw MachineError("the peer link needs both ranks on one host; use --link nccl");
  }
  cudaIpcMemHandle_t handle{};
  require_on_both(pair, cudaIpcGetMemHandle(&handle, local_.data()));
  void* mapped = nullptr;
  const cudaError_t status =
      cudaIpcOpenMemHandle(&mapped, pair.swap_value(handle), cudaIpcMemLazyEnablePeerAccess);
  if (status == cudaSuccess) remote_.reset(mapped);
  require_on_both(pair, status);
}

IpcLink::~IpcLink() {
  remote_.reset();
  // Memory must not be freed while the peer has it mapped.
  if (std::uncaught_exceptions() == 0) pair_->barrier();
}

}  // namespace lockstep
