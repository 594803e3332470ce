#include "rig/report/saved_outputs.hpp"

#include "base/error.hpp"

namespace lockstep {
namespace {

std::vector<TensorSpec> outputs_of(const Case& of) {
  const auto [batch, depth] = of.shapes.front();
  const Extents cells{of.rounds, batch, depth};
  const Extents supports{of.rounds, batch, depth, kSupport};
  return {{"tokens", DType::i32, cells},
          {"ids", DType::i32, supports},
          {"q", DType::f32, supports},
          {"error", DType::i32, cells}};
}

}  // namespace

SavedOutputs::SavedOutputs(const std::filesystem::path& path, const Case& of)
    : tensors_(outputs_of(of)), writer_(path, tensors_) {}

void SavedOutputs::add_round(const Snapshot& snapshot) {
  for (const auto& [name, type, shape] : tensors_) {
    const auto tensor = snapshot.find(name);
    if (!tensor || tensor->spec->type != type ||
        tensor->spec->shape != Extents(shape.begin() + 1, shape.end())) {
      throw UsageError("--save needs the contract's '" + name + "', which this drafter lacks");
    }
    writer_.append(name, tensor->data);
  }
}

}  // namespace lockstep
