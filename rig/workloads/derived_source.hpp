#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "rig/workloads/source.hpp"

namespace lockstep {

/// A source whose rounds a function makes, as a rule from another source's.
class DerivedSource final : public Source {
 public:
  using MakeRound = std::function<RoundInputs(std::int64_t round, Shape shape)>;

  /// A recipe is for rounds whose logits are still the recipe's.
  static std::shared_ptr<const Source> of(MakeRound make, std::optional<LogitRecipe> recipe = {}) {
    return std::make_shared<DerivedSource>(std::move(make), recipe);
  }

  DerivedSource(MakeRound make, std::optional<LogitRecipe> recipe)
      : make_(std::move(make)), recipe_(recipe) {}

  [[nodiscard]] RoundInputs round(std::int64_t round, Shape shape) const override {
    return make_(round, shape);
  }
  [[nodiscard]] std::optional<LogitRecipe> recipe() const override { return recipe_; }

 private:
  MakeRound make_;
  std::optional<LogitRecipe> recipe_;
};

}  // namespace lockstep
