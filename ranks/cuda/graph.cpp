#include "ranks/cuda/graph.hpp"

#include <memory>

#include "base/cuda_device.hpp"
#include "base/cuda_error.hpp"

namespace lockstep {
namespace {

using Graph = std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)>;

Graph record(cudaStream_t stream, const Work& work) {
  // Thread-local, because NCCL's threads make CUDA calls of their own meanwhile.
  LOCKSTEP_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  cudaGraph_t graph = nullptr;
  try {
    work();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  LOCKSTEP_CUDA(cudaStreamEndCapture(stream, &graph));
  return {graph, cudaGraphDestroy};
}

}  // namespace

Work capture_graph(Device& device, const Work& work) {
  cudaStream_t stream = cuda_stream(device);
  cudaGraphExec_t instance = nullptr;
  LOCKSTEP_CUDA(cudaGraphInstantiate(&instance, record(stream, work).get(), 0));
  const std::shared_ptr<CUgraphExec_st> owned(instance, cudaGraphExecDestroy);
  return [owned, stream] { LOCKSTEP_CUDA(cudaGraphLaunch(owned.get(), stream)); };
}

}  // namespace lockstep
