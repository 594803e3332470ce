#pragma once

#include <cstdint>
#include <span>

#include "base/device.hpp"
#include "kernels/bias.hpp"

namespace lockstep {

/// A bias row that is wanted: the token that it follows, and where it goes.
struct BiasOrder {
  int token;
  Bf16* row;
};

/// Fills all the orders in one pass over the weights.
void compute_bias_rows(const Bias& bias, std::span<const BiasOrder> orders);

/// The CPU's ComputeBias.
void compute_bias_on_host(Device& device, const Bias& bias, const std::int32_t* tokens, int count,
                          Bf16* rows);

}  // namespace lockstep
