#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/device.hpp"
#include "kernels/bias.hpp"

namespace lockstep {

/// The Markov weights of a whole vocabulary, in host memory.
struct MarkovWeights {
  int rank = 0;                        ///< 0 if there are none.
  std::vector<Bf16> in;                ///< [vocab_size, rank]
  std::vector<Bf16> out;               ///< [vocab_size, rank]
  std::vector<std::int32_t> frequent;  ///< The tokens whose bias rows are worth caching.
};

/// For each token, its place among the frequent ones, or kMiss.
std::vector<std::int32_t> cache_slots(const MarkovWeights& weights, int vocab_size);

/// Enqueues the bias row of each of `count` tokens into `rows`. All pointers are the device's.
using ComputeBias = void (*)(Device& device, const Bias& bias, const std::int32_t* tokens,
                             int count, Bf16* rows);

/// Owns a Bias. It never changes, so any number of selectors can share it.
class BiasTable {
 public:
  BiasTable(Device& device, ComputeBias compute, const Shard& shard, const MarkovWeights& weights);

  [[nodiscard]] const Bias& view() const { return view_; }

 private:
  Bias view_;
  DeviceArray<Bf16> in_;
  DeviceArray<Bf16> out_;
  DeviceArray<std::int32_t> slot_of_;
  DeviceArray<Bf16> cache_;
};

}  // namespace lockstep
