#pragma once

#include <array>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace lockstep {

/// What a tap is of.
enum class TapRole {
  // Marks, which have no tensor.
  begin,        ///< A step, which may be this rank's own affair.
  begin_joint,  ///< A step that the whole group is known to take.
  begin_aside,  ///< Something that the whole group does between two steps.
  end,
  abort,  ///< An exception has ended the step.

  step_input,
  input,
  output,
  weight,  ///< A vector that every rank has whole.

  issued,     ///< A collective is about to start. It has a shape, and no digest.
  summed,     ///< The result of an all-reduce that adds.
  shared,     ///< That of another collective which gives every rank the same.
  scattered,  ///< That of one which does not.
};
inline constexpr std::array<std::string_view, 13> kTapRoleNames{
    "begin",  "begin-joint", "begin-aside", "end",    "abort",  "step-input", "input",
    "output", "weight",      "issued",      "summed", "shared", "scattered"};

/// What the structure of a model says of a module.
enum class Layer {
  block,  ///< It has other modules, and no matrix of its own.
  plain,  ///< It has neither.
  norm,
  stream,    ///< A norm on the residual stream of a model that declares its sharding.
  weighted,  ///< It has a matrix, which may be a shard.
  sharded,   ///< It has a matrix that is declared to be one.
  whole,     ///< It is declared to have all its weights on every rank.
  decider,   ///< It picks tokens.
};
inline constexpr std::array<std::string_view, 8> kLayerNames{
    "block", "plain", "norm", "stream", "weighted", "sharded", "whole", "decider"};

/// Where in an engine a tap is. A run has one object for each, so their addresses can be compared.
struct Place {
  std::string model;   ///< Empty but for a drafter's.
  std::string module;  ///< As `named_modules()` has it.
  std::string what;    ///< Such as "output" or "all-reduce".
  TapRole role = TapRole::output;
  Layer layer = Layer::block;
  std::vector<int> ranks;  ///< Of a collective. In a first step they may be another group.

  [[nodiscard]] bool is_mark() const { return role <= TapRole::abort; }
  [[nodiscard]] bool is_collective() const { return role >= TapRole::issued; }
  [[nodiscard]] bool is_of_norm() const {
    return !is_collective() && (layer == Layer::norm || layer == Layer::stream);
  }
  [[nodiscard]] bool has_matrix() const {
    return !is_collective() &&
           (layer == Layer::weighted || layer == Layer::sharded || layer == Layer::whole);
  }
  [[nodiscard]] bool is_in_module_of(const Place& other) const {
    return module == other.module && model == other.model;
  }

  /// Such as "model.norm (output)", with any `details` after the `what`.
  [[nodiscard]] std::string describe(const std::string& details = "") const {
    return module + " (" + what + (model.empty() ? "" : " in the " + model + " model") +
           (details.empty() ? "" : ", " + details) + ")";
  }

  bool operator<(const Place& other) const {
    return std::tie(model, module, what, role, layer, ranks) <
           std::tie(other.model, other.module, other.what, other.role, other.layer, other.ranks);
  }
};

}  // namespace lockstep
