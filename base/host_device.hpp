#pragma once

#include "base/device.hpp"

namespace lockstep {

/// The CPU as a Device.
class HostDevice final : public Device {
 public:
  Allocation allocate(std::size_t bytes) override;
  void upload(void* to, const void* from, std::size_t bytes) override;
  void download(void* to, const void* from, std::size_t bytes) override;
  void fill(void* to, std::uint8_t value, std::size_t bytes) override;
  void drain() override {}
  void drain_all() override {}
  [[nodiscard]] bool can_reach(const void* data) const override;
  [[nodiscard]] void* stream() const override { return nullptr; }
};

}  // namespace lockstep
