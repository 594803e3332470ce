#include "kernels/selector.hpp"

#include <fmt/format.h>

#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace lockstep {

void require_within(std::string_view what, int value, int least, int most) {
  if (value >= least && value <= most) return;
  throw UsageError(
      fmt::format("the selector's {} must be {} to {}, not {}", what, least, most, value));
}

namespace {

const SelectorOptions& validated(const SelectorOptions& options) {
  const auto [first, width, vocab_size] = options.shard;
  require_within("vocabulary", vocab_size, kSupport, kMaxVocab);
  require_within("first column", first, 0, vocab_size - 1);
  require_within("shard width", width, 1, vocab_size - first);
  require_within("batch", options.largest.batch, 1, kMaxBatch);
  require_within("depth", options.largest.depth, 1, kMaxDepth);
  require_within("Markov rank", options.bias.rank, 0, kMaxMarkovRank);
  return options;
}

}  // namespace

Selector::Selector(Device& device, const SelectorOptions& options)
    : device_(&device),
      options_(validated(options)),
      outputs_(device, options.largest),
      sticky_(device, options.largest.batch),
      done_(device, options.largest.batch),
      epoch_(device, options.largest.batch),
      cut_off_(device, options.largest.batch),
      stall_(device, 1),
      computed_bias_(device, options.largest.batch * options.bias.stride()) {
  Selector::reset();
}

void Selector::enqueue(Shape shape, const Inputs& inputs, const Mailboxes& mail,
                       const Carry& carry) {
  require_within("batch", shape.batch, 1, options_.largest.batch);
  require_within("depth", shape.depth, 1, options_.largest.depth);
  const auto address = reinterpret_cast<std::uintptr_t>(inputs.logits);
  if (inputs.stride < options_.shard.width || inputs.stride % kVectorColumns != 0 ||
      address % (kVectorColumns * sizeof(Bf16)) != 0) {
    throw UsageError("each row of logits must hold the shard and start on a 16-byte boundary");
  }
  Round complete = round(shape);
  complete.inputs = inputs;
  complete.mail = mail;
  run(complete, carry);
}

void Selector::reset() {
  sticky_.clear();
  done_.clear();
  cut_off_.clear();
  stall_.clear();
  epoch_.upload(std::vector(epoch_.size(), options_.first_epoch));
}

Round Selector::round(Shape shape) const {
  return {
      .shape = shape,
      .shard = options_.shard,
      .bias = options_.bias,
      .computed_bias = computed_bias_.data(),
      .patience = {static_cast<std::uint64_t>(options_.patience.count()), options_.abort,
                   stall_.data()},
      .outputs = outputs_.view(),
      .state = {sticky_.data(), done_.data(), epoch_.data(), cut_off_.data()},
  };
}

}  // namespace lockstep
