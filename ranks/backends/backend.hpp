#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <optional>
#include "base/device.hpp"
#include "checks/finding.hpp"
#include "checks/probe/record.hpp"
#include "kernels/bias_table.hpp"
#include "kernels/selector.hpp"
#include "kernels/yardsticks.hpp"
#include "ranks/group/group.hpp"
#include "ranks/links/link.hpp"
#include "ranks/links/word_stream.hpp"

namespace lockstep {

enum class BackendKind { cuda, host };

inline constexpr std::array<std::string_view, 2> kBackendNames{"cuda", "host"};

constexpr std::string_view name_of(BackendKind kind) {
  return kBackendNames.at(static_cast<std::size_t>(kind));
}

/// Enqueues some work, each time it is called.
using Work = std::function<void()>;

/// What a rank can see of its own Pulse from the device.
struct PulseOnDevice {
  const std::uint32_t* abort = nullptr;
  std::uint64_t* rounds_recorded = nullptr;
};

/// Where a rank's rounds run: all that differs between a GPU and a CPU.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual BackendKind kind() const = 0;
  [[nodiscard]] virtual Device& device() = 0;
  /// The device's number in CUDA, or -1 on the host.
  [[nodiscard]] virtual int ordinal() const = 0;
  [[nodiscard]] virtual PulseOnDevice pulse() const = 0;
  [[nodiscard]] virtual bool runs_under_mps() const = 0;
  [[nodiscard]] virtual bool copies_in_bulk() const = 0;
  /// Whether the group has more than one GPU.
  [[nodiscard]] virtual bool spans_gpus() const = 0;

  /// All ranks call it together. If the link can't be made, all throw a MachineError.
  [[nodiscard]] virtual std::unique_ptr<Link> connect(LinkKind kind) = 0;

  /// Captures the work into a graph, and returns its replay, which must not outlive the links
  /// that the work uses. Only the CUDA backend has graphs.
  [[nodiscard]] virtual Work capture(const Work& work) = 0;

  [[nodiscard]] virtual Record recorder() const = 0;
  [[nodiscard]] virtual ComputeBias bias_computer() const = 0;
  /// `carried` says what its mailboxes will be.
  [[nodiscard]] virtual std::unique_ptr<Selector> make_selector(const SelectorOptions& options,
                                                                bool carried) = 0;
  virtual void enqueue(const WordStream& stream) = 0;

  [[nodiscard]] virtual Unfused make_unfused(int vocab_size, Shape shape,
                                             const MarkovWeights& weights) = 0;
  /// Enqueues a plain read of some of the device's memory.
  virtual void read_through(const std::byte* data, std::size_t bytes) = 0;
};

/// `patience` bounds each wait of the `mpi` link.
std::unique_ptr<Backend> make_host_backend(const Group& group, std::chrono::nanoseconds patience);

struct GpuChoice {
  std::string uuid;
  bool copies_in_bulk = true;  ///< If the GPU can.
};

/// This is the process's first CUDA call, so MPS must be up by now.
std::unique_ptr<Backend> make_cuda_backend(const Group& group, const GpuChoice& gpu);

/// Captures what `work` enqueues on a GPU's stream, and returns the graph's replay.
Work capture_graph(Device& device, const Work& work);

/// The `link` check: sends real data from every rank to every other, since peer access can be
/// advertised and yet drop every write. All ranks call it together, and get the same answer. A
/// finding names the rank whose data did not arrive, if there is only one.
std::optional<Finding> test_link(const Group& group, Backend& backend, Link& link,
                                 std::chrono::nanoseconds patience);

}  // namespace lockstep
