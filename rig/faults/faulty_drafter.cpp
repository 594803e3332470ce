#include "rig/faults/faulty_drafter.hpp"

#include <algorithm>

#include "rig/faults/loud_calls.hpp"

namespace lockstep {
namespace {

class FaultyDrafter final : public Drafter {
 public:
  FaultyDrafter(const DrafterFactory& make, DrafterContext context, const FaultyConduct& conduct)
      : is_armed_(context.backend.device(), 1), conduct_(conduct) {
    conduct_.is_armed = is_armed_.data();
    if (conduct.jitter.is_on || conduct.kind <= kLastKernelFault) context.faulty = &conduct_;
    if (conduct.kind == FaultKind::padded_vocab) {
      Shard& shard = context.shard;
      shard.vocab_size = std::min(context.columns, kMaxVocab);
      shard.width = shard.vocab_size - shard.first;
    }
    if (conduct.kind == FaultKind::escaped_work)
      stray_work_ = work_on_stray_stream(context.backend.ordinal());
    drafter_ = make(context);
  }

  void prepare(Shape shape) override { drafter_->prepare(mistaken(shape)); }
  [[nodiscard]] std::vector<Watch> tensors(Shape shape) const override {
    return drafter_->tensors(mistaken(shape));
  }
  void enqueue(Shape shape) override {
    if (stray_work_) stray_work_();
    drafter_->enqueue(mistaken(shape));
  }
  Work own_graph(Shape shape) override { return drafter_->own_graph(mistaken(shape)); }

  void reset() override {
    drafter_->reset();
    is_armed_.upload(std::vector{1U});
  }

 private:
  [[nodiscard]] Shape mistaken(Shape shape) const {
    if (conduct_.kind == FaultKind::shape_mismatch) --shape.batch;
    return shape;
  }

  DeviceArray<std::uint32_t> is_armed_;
  FaultyConduct conduct_;
  Work stray_work_;
  std::unique_ptr<Drafter> drafter_;
};

}  // namespace

std::unique_ptr<Drafter> make_faulty_drafter(const DrafterFactory& make,
                                             const DrafterContext& context,
                                             const FaultyConduct& conduct) {
  return std::make_unique<FaultyDrafter>(make, context, conduct);
}

}  // namespace lockstep
