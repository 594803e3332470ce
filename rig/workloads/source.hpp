#pragma once

#include <cstdint>
#include <optional>

#include "checks/round_inputs.hpp"
#include "kernels/problem.hpp"
#include "rig/workloads/recipe.hpp"

namespace lockstep {

/// The inputs of every round of a case. Any number of threads may share one.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// The result refers to the source.
  [[nodiscard]] virtual RoundInputs round(std::int64_t round, Shape shape) const = 0;

  /// How a device can make the logits itself, if it can.
  [[nodiscard]] virtual std::optional<LogitRecipe> recipe() const = 0;
};

}  // namespace lockstep
