#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "kernels/library/settings.hpp"
#include "kernels/selector.hpp"

namespace lockstep {

/// Lets another process of this machine map an inbox.
using InboxHandle = std::array<char, 64>;

/// What differs between a selector on a GPU and one on the host. A GPU's is made, used and
/// destroyed within on_gpu().
class SelectorSite {
 public:
  SelectorSite() = default;
  SelectorSite(const SelectorSite&) = delete;
  SelectorSite& operator=(const SelectorSite&) = delete;
  virtual ~SelectorSite() = default;

  virtual Device& device() = 0;
  /// The same for one GPU in every process, and 0 on the host.
  [[nodiscard]] virtual std::uint64_t gpu_id() const = 0;
  [[nodiscard]] virtual ComputeBias bias_computer() const = 0;
  virtual std::unique_ptr<Selector> make_selector(const SelectorOptions& options,
                                                  const SelectorSettings& settings) = 0;

  /// Uninitialised memory, which may outlive the site. `id` is unique on this machine.
  virtual std::shared_ptr<Word> make_inbox(std::uint64_t id, std::size_t bytes,
                                           InboxHandle& handle) = 0;
  // These two throw a MachineError if this rank can't store into that inbox.
  virtual std::shared_ptr<Word> map_inbox(const InboxHandle& handle, std::size_t bytes) = 0;
  virtual void reach_inbox_of_this_process(const Word* inbox) = 0;

  /// Whether a round's input is surely where the device can't read it.
  [[nodiscard]] virtual bool is_out_of_reach(const void* input) const = 0;
  /// What `action` enqueues on the device goes to the engine's stream.
  virtual void on_stream(void* stream, const std::function<void()>& action) = 0;
};

std::unique_ptr<SelectorSite> make_host_selector_site();
std::unique_ptr<SelectorSite> make_gpu_selector_site(int ordinal);

/// Runs `action` with a GPU current, and then makes the engine's current again.
void on_gpu(int ordinal, const std::function<void()>& action);

}  // namespace lockstep
