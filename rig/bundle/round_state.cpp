#include "rig/bundle/round_state.hpp"

#include <fmt/format.h>

#include "base/safetensors.hpp"

namespace lockstep {

RoundState::RoundState(std::int64_t round, const SnapshotPair& pair) : round_(round) { add(pair); }

void RoundState::add(const SnapshotPair& pair) {
  for (int rank = 0; rank < 2; ++rank) {
    for (const Layout::Entry& entry : pair.at(rank).layout->entries()) {
      const auto data = pair.at(rank).view(entry).data;
      by_rank_.at(rank).push_back({entry.watch.spec, {data.begin(), data.end()}});
    }
  }
}

void RoundState::write(const std::filesystem::path& bundle) const {
  for (int rank = 0; rank < 2; ++rank) {
    const auto folder = bundle / fmt::format("rank{}", rank);
    std::error_code ignored;  // The writer has better words for it.
    std::filesystem::create_directories(folder, ignored);
    std::vector<TensorSpec> specs;
    for (const Tensor& tensor : by_rank_.at(rank)) specs.push_back(tensor.spec);
    SafetensorsWriter writer(folder / fmt::format("round_{}.safetensors", round_), specs);
    for (const auto& [spec, data] : by_rank_.at(rank)) writer.append(spec.name, data);
    writer.commit();
  }
}

}  // namespace lockstep
