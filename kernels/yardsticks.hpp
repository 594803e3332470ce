#pragma once

// What the selector's speed is measured against.

#include <cstddef>
#include <functional>

#include "kernels/bias_table.hpp"

namespace lockstep {

/// The contract over the whole vocabulary, as one would write it first.
struct Unfused {
  /// The logits are whole rows. It can be captured.
  std::function<void(const Inputs&)> enqueue;
  Outputs outputs;
};

/// Scores a row, and takes its best with std::partial_sort.
Unfused make_plain_selector(Device& device, int vocab_size, Shape shape,
                            const MarkovWeights& weights);

/// Each reads every byte once, as fast as it can. There is a multiple of 256 of them.
void read_on_host(const std::byte* data, std::size_t bytes);
void read_on_gpu(Device& device, const std::byte* data, std::size_t bytes);

}  // namespace lockstep
