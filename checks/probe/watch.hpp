#pragma once

#include <cstdint>

#include "base/tensor.hpp"

namespace lockstep {

/// What must hold for a tensor after every round.
enum class Role {
  zero,     ///< Every element is zero.
  match,    ///< It has the same bits on both ranks.
  advance,  ///< It matches, and every element is higher than after the round before.
  note,     ///< Nothing. It is recorded to explain other findings.
  scratch,  ///< Nothing. It is not recorded.
};

/// A tensor in device memory that a Probe looks after.
struct Watch {
  TensorSpec spec;
  Role role = Role::match;
  void* data = nullptr;
  /// No round may count on its old content, so it is poisoned between rounds.
  bool rewritten = false;
  /// For Role::advance: the exact rise in a round, or 0 for any.
  std::uint64_t step = 0;
};

}  // namespace lockstep
