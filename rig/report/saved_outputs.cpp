#include "rig/report/saved_outputs.hpp"

namespace lockstep {
namespace {

std::vector<TensorSpec> outputs_in(const Layout& layout, std::int64_t rounds) {
  std::vector<TensorSpec> outputs;
  for (const auto& [watch, offset] : layout.entries()) {
    if (watch.role != Role::match && watch.spec.name != "error") continue;
    Extents& shape = outputs.emplace_back(watch.spec).shape;
    shape.insert(shape.begin(), rounds);
  }
  return outputs;
}

}  // namespace

SavedOutputs::SavedOutputs(const std::filesystem::path& path, const Layout& layout,
                           std::int64_t rounds)
    : tensors_(outputs_in(layout, rounds)), writer_(path, tensors_) {}

void SavedOutputs::add_round(const Snapshot& snapshot) {
  for (const TensorSpec& tensor : tensors_)
    writer_.append(tensor.name, snapshot.find(tensor.name).value().data);
}

}  // namespace lockstep
