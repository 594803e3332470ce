#pragma once

#include "base/device.hpp"
#include "kernels/problem.hpp"

namespace lockstep {

/// Owns Outputs that are large enough for a shape, and for any smaller one.
struct OutputArrays {
  OutputArrays(Device& device, Shape largest)
      : tokens(device, largest.cells()),
        ids(device, largest.cells() * kSupport),
        q(device, largest.cells() * kSupport),
        error(device, largest.cells()) {}

  [[nodiscard]] Outputs view() const { return {tokens.data(), ids.data(), q.data(), error.data()}; }

  DeviceArray<std::int32_t> tokens;
  DeviceArray<std::int32_t> ids;
  DeviceArray<float> q;
  DeviceArray<std::int32_t> error;
};

}  // namespace lockstep
