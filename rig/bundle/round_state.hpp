#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// A copy of both ranks' tensors after one round.
class RoundState {
 public:
  /// A bundle has so many rounds before and after the first bad one, where its window had them.
  static constexpr std::int64_t kReach = 2;

  RoundState(std::int64_t round, const SnapshotPair& pair);

  /// Adds more tensors of the same round.
  void add(const SnapshotPair& pair);

  /// Writes rank0/round_N.safetensors and the same for rank 1, as `diff` reads them.
  void write(const std::filesystem::path& bundle) const;

 private:
  struct Tensor {
    TensorSpec spec;
    std::vector<std::byte> data;
  };

  std::int64_t round_;
  std::array<std::vector<Tensor>, 2> by_rank_;
};

}  // namespace lockstep
