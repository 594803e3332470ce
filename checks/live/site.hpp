#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "base/device.hpp"
#include "checks/live/context_spec.hpp"
#include "checks/probe/record.hpp"

namespace lockstep {

/// Where an engine's tensors live.
class Site {
 public:
  Site() = default;
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  virtual ~Site() = default;

  [[nodiscard]] virtual Whereabouts whereabouts() const = 0;

  /// Does some set-up there, after the engine's work so far, and leaves the engine's current
  /// device as it was.
  virtual void visit(const std::function<void(Device&, Record)>& set_up) = 0;

  /// During a visit: the device's address of some host pages, which is good while it is held.
  [[nodiscard]] virtual std::shared_ptr<std::byte> share(std::span<std::byte> pages) = 0;
};

std::unique_ptr<Site> make_host_site();
/// Throws MachineError if there is no such GPU, or no CUDA in this build.
std::unique_ptr<Site> make_gpu_site(int ordinal);

}  // namespace lockstep
