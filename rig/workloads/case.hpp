#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <functional>
#include <optional>
#include <utility>
#include "base/hash.hpp"
#include "checks/draft.hpp"
#include "kernels/bias_table.hpp"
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

class Requests;

/// Such as "model-b4-d5".
inline std::string name_at_shape(std::string_view stem, Shape shape) {
  return std::string(stem) + "-b" + std::to_string(shape.batch) + "-d" +
         std::to_string(shape.depth);
}

/// A sequence of rounds on one drafter's state. It runs once in each variant: every combination
/// of split, link and mode.
struct Case {
  std::string name;
  std::string workload;
  std::vector<Shape> shapes;
  std::int64_t rounds = 0;
  int vocab_size = 0;
  int columns = 0;  ///< With the padding.
  std::vector<Split> splits;
  std::shared_ptr<const MarkovWeights> markov;
  std::shared_ptr<const Source> source;
  /// Its workload's, unless that was asked for by name.
  int generation = 0;
  std::shared_ptr<const Requests> requests;  ///< For an accept step. They are the source too.
  /// It passes only once its tokens give this bound. Then it ends, unless its length was given.
  std::optional<double> bound;
  int times_on_gpu = 1;  ///< Its workload's, if `rounds` are the workload's too.

  /// An index into `shapes`. Every shape comes up once, and then they follow in no order.
  [[nodiscard]] std::size_t shape_of(std::int64_t round) const {
    const auto turn = static_cast<std::uint64_t>(round);
    return (turn < shapes.size() ? turn : mix64(turn)) % shapes.size();
  }

  [[nodiscard]] RoundInputs inputs(std::int64_t round) const {
    return source->round(round, shapes[shape_of(round)]);
  }

  [[nodiscard]] Shape largest() const {
    return {std::ranges::max(shapes, {}, &Shape::batch).batch,
            std::ranges::max(shapes, {}, &Shape::depth).depth};
  }

  /// In its largest round.
  [[nodiscard]] std::size_t logit_count() const { return largest().cells() * vocab_size; }
};

}  // namespace lockstep
