#include "kernels/host/selector.hpp"

#include <array>
#include <cmath>
#include <vector>

namespace lockstep {
namespace {

LOCKSTEP_VECTORISED void sum_panel(const Bf16* factors, const Bf16* panel, int rank, Bf16* row) {
  std::array<float, kPanelColumns> sums{};
  for (int r = 0; r < rank; ++r, panel += kPanelColumns) {
    const float factor = widen(factors[r]);
    for (int column = 0; column < kPanelColumns; ++column) {
      sums[column] = std::fma(factor, widen(panel[column]), sums[column]);
    }
  }
  for (int column = 0; column < kPanelColumns; ++column) row[column] = to_bf16(sums[column]);
}

}  // namespace

void compute_bias_rows(const Bias& bias, std::span<const BiasOrder> orders) {
  if (orders.empty()) return;
  for (int panel = 0; panel < bias.panels; ++panel) {
    const std::ptrdiff_t first = std::ptrdiff_t{panel} * kPanelColumns;
    for (const auto& [token, row] : orders) {
      sum_panel(bias.factors(token), bias.panel(panel), bias.rank, row + first);
    }
  }
  for (const BiasOrder& order : orders) write_ceilings(bias, order.row);
}

void compute_bias_on_host(Device& /*device*/, const Bias& bias, const std::int32_t* tokens,
                          int count, Bf16* rows) {
  std::vector<BiasOrder> orders(count);
  for (int index = 0; index < count; ++index) {
    orders[index].token = tokens[index];
    orders[index].row = rows + index * bias.stride();
  }
  compute_bias_rows(bias, orders);
}

}  // namespace lockstep
