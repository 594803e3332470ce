#include "ranks/backends/backend.hpp"

#include <fmt/format.h>
#include <exception>
#include <memory>
#include "base/cuda_device.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "kernels/cuda/selector.hpp"
#include "kernels/cuda/unfused.hpp"
#include "ranks/links/mapped_link.hpp"
#include "ranks/links/nccl_link.hpp"

namespace lockstep {
namespace {

using Graph = std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)>;

Graph record(cudaStream_t stream, const Work& work) {
  // Thread-local, because NCCL's threads make CUDA calls of their own meanwhile.
  LOCKSTEP_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  cudaGraph_t graph = nullptr;
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  const cudaError_t ended = cudaStreamEndCapture(stream, &graph);
  if (ended == cudaErrorStreamCaptureInvalidated || ended == cudaErrorStreamCaptureUnjoined) {
    throw UsageError(fmt::format(
        "the drafter's round can't be captured ({}): it must not allocate or synchronise, and any "
        "other stream must join its own; --mode eager runs it as it is",
        cudaGetErrorName(ended)));
  }
  if (failure) std::rethrow_exception(failure);
  LOCKSTEP_CUDA(ended);
  return {graph, cudaGraphDestroy};
}

/// Ordinals differ between processes, and under MPS.
int ordinal_of(const std::string& uuid) {
  int count = 0;
  LOCKSTEP_CUDA(cudaGetDeviceCount(&count));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (identify_gpu(ordinal).uuid == uuid) return ordinal;
  }
  throw MachineError(uuid + " is no longer visible; check CUDA_VISIBLE_DEVICES");
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Group& group, const GpuChoice& gpu)
      : group_(&group),
        device_(ordinal_of(gpu.uuid)),
        ranks_on_gpu_(static_cast<int>(std::ranges::count(group.gather_text(gpu.uuid), gpu.uuid))),
        copies_in_bulk_(gpu.copies_in_bulk && can_copy_in_bulk(device_)) {
    const bool has_own_card =
        ranks_on_gpu_ == 1 && (!is_mig(gpu.uuid) || group.ranks_on_host() == 1);
    configure_nccl(group, !group.all(has_own_card));
    LOCKSTEP_CUDA(cudaHostRegister(&group.pulse(), sizeof(Pulse), cudaHostRegisterMapped));
    void* mapped = nullptr;
    LOCKSTEP_CUDA(cudaHostGetDevicePointer(&mapped, &group.pulse(), 0));
    pulse_ = static_cast<Pulse*>(mapped);
  }
  ~CudaBackend() override { cudaHostUnregister(&group_->pulse()); }

  [[nodiscard]] BackendKind kind() const override { return BackendKind::cuda; }
  Device& device() override { return device_; }
  [[nodiscard]] int ordinal() const override { return device_.ordinal(); }
  [[nodiscard]] PulseOnDevice pulse() const override {
    return {&pulse_->abort, &pulse_->rounds_recorded};
  }
  [[nodiscard]] bool runs_under_mps() const override {
    return device_.attribute(cudaDevAttrMpsEnabled) != 0;
  }
  [[nodiscard]] bool copies_in_bulk() const override { return copies_in_bulk_; }
  [[nodiscard]] bool spans_gpus() const override { return ranks_on_gpu_ < group_->size(); }

  std::unique_ptr<Link> connect(LinkKind kind) override {
    if (kind == LinkKind::peer)
      return std::make_unique<MappedLink>(*group_, device_, gpu_memory_sharing(), LinkKind::nccl);
    if (kind == LinkKind::nccl) return std::make_unique<NcclLink>(*group_, device_);
    throw MachineError("the cuda backend has the links peer and nccl only");
  }

  Work capture(const Work& work) override { return capture_graph(device_, work); }

  [[nodiscard]] Record recorder() const override { return gpu_recorder(); }
  [[nodiscard]] ComputeBias bias_computer() const override { return compute_bias_on_gpu; }

  std::unique_ptr<Selector> make_selector(const SelectorOptions& options, bool carried) override {
    return std::make_unique<CudaSelector>(
        device_, options,
        CudaSelectorOptions{copies_in_bulk_, group_->size(), ranks_on_gpu_, carried});
  }

  void enqueue(const WordStream& stream) override { stream_words_on_gpu(device_, stream); }

  Unfused make_unfused(int vocab_size, Shape shape, const MarkovWeights& weights) override {
    const auto selector = std::make_shared<UnfusedSelector>(device_, vocab_size, shape, weights);
    return {[selector, shape](const Inputs& inputs) { selector->enqueue(shape, inputs); },
            selector->outputs().view()};
  }
  void read_through(const std::byte* data, std::size_t bytes) override {
    read_on_gpu(device_, data, bytes);
  }

 private:
  const Group* group_;
  CudaDevice device_;
  int ranks_on_gpu_;
  bool copies_in_bulk_;
  Pulse* pulse_ = nullptr;  ///< The device's address of it.
};

}  // namespace

Work capture_graph(Device& device, const Work& work) {
  cudaStream_t stream = cuda_stream(device);
  cudaGraphExec_t instance = nullptr;
  LOCKSTEP_CUDA(cudaGraphInstantiate(&instance, record(stream, work).get(), 0));
  const std::shared_ptr<CUgraphExec_st> owned(instance, cudaGraphExecDestroy);
  return [owned, stream] { LOCKSTEP_CUDA(cudaGraphLaunch(owned.get(), stream)); };
}

std::unique_ptr<Backend> make_cuda_backend(const Group& group, const GpuChoice& gpu) {
  return std::make_unique<CudaBackend>(group, gpu);
}

}  // namespace lockstep
