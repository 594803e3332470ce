#include "kernels/bias_table.hpp"

#include <algorithm>

namespace lockstep {
namespace {

std::vector<Bf16> pad_rank(const MarkovWeights& weights, const Bias& bias, int vocab_size) {
  std::vector<Bf16> padded(static_cast<std::size_t>(vocab_size) * bias.rank);
  for (std::ptrdiff_t token = 0; token < vocab_size; ++token) {
    std::copy_n(weights.in.begin() + token * weights.rank, weights.rank,
                padded.begin() + token * bias.rank);
  }
  return padded;
}

std::vector<Bf16> cut_panels(const MarkovWeights& weights, const Bias& bias, const Shard& shard) {
  std::vector<Bf16> panels(bias.columns() * bias.rank);
  for (std::size_t column = 0; column < static_cast<std::size_t>(shard.width); ++column) {
    const std::size_t from = (shard.first + column) * weights.rank;
    const std::size_t lane = column % kPanelColumns;
    const std::size_t to = (column - lane) * bias.rank + lane;
    for (std::size_t r = 0; r < static_cast<std::size_t>(weights.rank); ++r) {
      panels[to + r * kPanelColumns] = weights.out[from + r];
    }
  }
  return panels;
}

}  // namespace

std::vector<std::int32_t> cache_slots(const MarkovWeights& weights, int vocab_size) {
  std::vector<std::int32_t> slots(vocab_size, kMiss);
  std::int32_t next = 0;
  for (const std::int32_t token : weights.frequent) slots.at(token) = next++;
  return slots;
}

BiasTable::BiasTable(Device& device, ComputeBias compute, const Shard& shard,
                     const MarkovWeights& weights)
    : view_{.rank = round_up(weights.rank, kRankStep),
            .panels = weights.rank == 0 ? 0 : divide_up(shard.width, kPanelColumns)},
      in_(device, pad_rank(weights, view_, shard.vocab_size)),
      out_(device, cut_panels(weights, view_, shard)),
      slot_of_(device, cache_slots(weights, shard.vocab_size)),
      cache_(device, weights.frequent.size() * view_.stride()) {
  view_.in = in_.data();
  view_.out = out_.data();
  view_.slot_of = slot_of_.data();
  view_.cache = cache_.data();
  if (cache_.size() == 0) return;
  const DeviceArray<std::int32_t> tokens(device, weights.frequent);
  compute(device, view_, tokens.data(), static_cast<int>(tokens.size()), cache_.data());
  device.drain();
}

}  // namespace lockstep
