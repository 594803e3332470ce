#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// The outputs at one position of one row.
struct Pick {
  std::int64_t error = 0;
  std::vector<std::int64_t> ids;
  std::vector<float> q;
  std::int64_t token = 0;

  bool operator==(const Pick&) const = default;
};

/// The contract's outputs in a snapshot.
class Draft {
 public:
  /// Empty unless the snapshot has `tokens`, `ids`, `q` and `error` in shapes that fit.
  static std::optional<Draft> in(const Snapshot& snapshot);

  [[nodiscard]] Pick at(int row, int position) const;

 private:
  Draft() = default;

  TensorView tokens_;
  TensorView ids_;
  TensorView q_;
  TensorView error_;
};

}  // namespace lockstep
