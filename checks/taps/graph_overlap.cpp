#include "checks/taps/graph_overlap.hpp"

#include <optional>
#include <utility>

#include "base/cuda_device.hpp"

#if CUDART_VERSION < 13000
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#define cudaGraphNodeGetDependentNodes cudaGraphNodeGetDependentNodes_v2
#define cudaGraphAddDependencies cudaGraphAddDependencies_v2
#define cudaGraphRemoveDependencies cudaGraphRemoveDependencies_v2
#endif

namespace lockstep {
namespace {

/// Where a stream's capture has got to.
struct CapturePoint {
  cudaStream_t stream = nullptr;
  unsigned long long capture = 0;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;  ///< The one that was captured last, if there is only one.
};

thread_local std::optional<CapturePoint> last_tap;

std::optional<CapturePoint> capture_point_of(cudaStream_t stream) {
  CapturePoint point{stream};
  cudaStreamCaptureStatus state{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  LOCKSTEP_CUDA(cudaStreamGetCaptureInfo(stream, &state, &point.capture, &point.graph, &nodes,
                                         &edges, &count));
  if (state != cudaStreamCaptureStatusActive) return std::nullopt;
  if (count == 1) point.node = *nodes;
  return point;
}

/// Null unless one kernel alone follows the tap, and waits for its end.
cudaGraphNode_t kernel_after(cudaGraphNode_t tap) {
  std::size_t count = 0;
  LOCKSTEP_CUDA(cudaGraphNodeGetDependentNodes(tap, nullptr, nullptr, &count));
  if (count != 1) return nullptr;
  cudaGraphNode_t next = nullptr;
  cudaGraphEdgeData edge{};
  cudaGraphNodeType type{};
  LOCKSTEP_CUDA(cudaGraphNodeGetDependentNodes(tap, &next, &edge, &count));
  LOCKSTEP_CUDA(cudaGraphNodeGetType(next, &type));
  return type == cudaGraphNodeTypeKernel && edge.type == cudaGraphDependencyTypeDefault ? next
                                                                                        : nullptr;
}

bool can_overlap() {
  constexpr int kHopper = 9;
  int device = 0;
  int major = 0;
  LOCKSTEP_CUDA(cudaGetDevice(&device));
  LOCKSTEP_CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  return major >= kHopper;
}

}  // namespace

void overlap_last_tap(cudaStream_t stream) {
  std::optional<CapturePoint> tap = std::exchange(last_tap, std::nullopt);
  if (!tap || tap->stream != stream) return;
  const std::optional<CapturePoint> now = capture_point_of(stream);
  if (!now || now->capture != tap->capture || !can_overlap()) return;
  cudaGraphNode_t next = kernel_after(tap->node);
  if (next == nullptr) return;

  LOCKSTEP_CUDA(cudaStreamUpdateCaptureDependencies(stream, &tap->node, nullptr, 1,
                                                    cudaStreamAddCaptureDependencies));
  LOCKSTEP_CUDA(cudaGraphRemoveDependencies(now->graph, &tap->node, &next, nullptr, 1));
  const cudaGraphEdgeData once_read{.from_port = cudaGraphKernelNodePortProgrammatic,
                                    .type = cudaGraphDependencyTypeProgrammatic};
  if (cudaGraphAddDependencies(now->graph, &tap->node, &next, &once_read, 1) == cudaSuccess) return;
  // Without an edge the engine's kernels would run out of order.
  cudaGetLastError();
  LOCKSTEP_CUDA(cudaGraphAddDependencies(now->graph, &tap->node, &next, nullptr, 1));
}

void note_last_tap(cudaStream_t stream) { last_tap = capture_point_of(stream); }

}  // namespace lockstep
