#include "ranks/backends/backend.hpp"

#include "base/device.hpp"
#include "base/error.hpp"
#include "kernels/host/selector.hpp"
#include "ranks/links/mapped_link.hpp"
#include "ranks/links/message_link.hpp"

namespace lockstep {
namespace {

class HostBackend final : public Backend {
 public:
  HostBackend(const Group& group, std::chrono::nanoseconds patience)
      : group_(&group), patience_(patience) {}

  [[nodiscard]] BackendKind kind() const override { return BackendKind::host; }
  Device& device() override { return device_; }
  [[nodiscard]] int ordinal() const override { return -1; }
  [[nodiscard]] PulseOnDevice pulse() const override {
    return {&group_->pulse().abort, &group_->pulse().rounds_recorded};
  }
  [[nodiscard]] bool runs_under_mps() const override { return false; }
  [[nodiscard]] bool copies_in_bulk() const override { return false; }
  [[nodiscard]] bool spans_gpus() const override { return false; }

  std::unique_ptr<Link> connect(LinkKind kind) override {
    if (kind == LinkKind::peer)
      return std::make_unique<MappedLink>(*group_, device_, host_memory_sharing(), LinkKind::mpi);
    if (kind == LinkKind::mpi) return std::make_unique<MessageLink>(*group_, patience_);
    throw MachineError("the host backend has the links peer and mpi only");
  }

  Work capture(const Work& /*work*/) override {
    throw MachineError("the host backend has no graphs");
  }

  [[nodiscard]] Record recorder() const override { return host_recorder(); }
  [[nodiscard]] ComputeBias bias_computer() const override { return compute_bias_on_host; }

  std::unique_ptr<Selector> make_selector(const SelectorOptions& options,
                                          bool /*carried*/) override {
    return std::make_unique<HostSelector>(device_, options, [this] { group_->pulse().beat(); });
  }

  void enqueue(const WordStream& stream) override {
    HostPort port(stream.patience);
    stream_words(port, stream);
  }

  Unfused make_unfused(int vocab_size, Shape shape, const MarkovWeights& weights) override {
    return make_plain_selector(device_, vocab_size, shape, weights);
  }
  void read_through(const std::byte* data, std::size_t bytes) override {
    read_on_host(data, bytes);
  }

 private:
  const Group* group_;
  std::chrono::nanoseconds patience_;
  HostDevice device_;
};

}  // namespace

std::unique_ptr<Backend> make_host_backend(const Group& group, std::chrono::nanoseconds patience) {
  return std::make_unique<HostBackend>(group, patience);
}

}  // namespace lockstep
