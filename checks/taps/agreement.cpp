#include "checks/taps/agreement.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

namespace lockstep {
namespace {

/// "layers.7.up" gives "layers.*.up".
std::string without_indices(std::string_view module) {
  std::string pattern;
  for (const auto part : std::views::split(module, '.')) {
    const std::string_view name(part.begin(), part.end());
    pattern += pattern.empty() ? "" : ".";
    pattern += name.find_first_not_of("0123456789") == std::string_view::npos ? "*" : name;
  }
  return pattern;
}

}  // namespace

/// One pass over a step's taps, in order.
class Agreement::Walk {
 public:
  Walk(const GroupStep& step, std::map<Situation, Past>& pasts) : step_(step), pasts_(pasts) {
    for (std::size_t index = step.size(); index-- > 0;) {
      const TapRole role = step.place(index).role;
      if (role == TapRole::summed) stream_shape_ = step.tap(index).shape;
      has_scatter_ = has_scatter_ || role == TapRole::scattered;
    }
  }

  TapOutcome take(std::size_t index) {
    index_ = index;
    const Place& place = step_.place(index);
    if (place.is_mark()) return TapOutcome::untapped;
    if (place.role == TapRole::input) note_input();
    Past& past = pasts_[{&place, last_collective_, step_.of(0).is_joint}];
    TapOutcome outcome = TapOutcome::agrees;
    if (step_.agrees(index)) {
      note_agreement(past);
    } else if (const auto origin = find_origin(past)) {
      outcome = TapOutcome::differs;
      if (!divergence_) divergence_ = origin;
    } else {
      outcome = TapOutcome::sharded;
      note_shard(past);
    }
    move_on();
    return outcome;
  }

  [[nodiscard]] std::optional<std::size_t> divergence() const { return divergence_; }

  [[nodiscard]] bool has_scatter() const { return has_scatter_; }

  /// What differed in a step without a finding is sharded.
  void remember_shards() {
    for (Past* past : shards_) past->is_sharded = true;
  }

 private:
  /// The arguments of the latest module that had its inputs tapped.
  struct Call {
    const Place* place = nullptr;
    bool has_returned = false;
    bool agrees = true;
    bool has_content = false;  ///< Shards of zeros agree too.
    TapShape shape{};          ///< Of the first.
  };

  [[nodiscard]] const Tap& tap() const { return step_.tap(index_); }
  [[nodiscard]] const Place& place() const { return step_.place(index_); }

  /// For a tap that differs: where the divergence began, or nothing if the tensor may be a shard.
  [[nodiscard]] std::optional<std::size_t> find_origin(const Past& past) const {
    if (is_for_all_ranks()) return index_;
    if (place().is_collective()) return std::nullopt;
    if (place().layer == Layer::decider && place().role == TapRole::output)
      return had_agreeing_inputs() ? index_ : unexplained_.value_or(index_);
    if (!place().is_of_norm() && is_partial_sum()) return std::nullopt;
    if (is_replicated_by_its_module() || has_odd_ranks_out()) return index_;
    if (is_on_stream()) return suspect_ ? suspect_ : unexplained_.value_or(index_);
    if (past.is_replicated && !past.is_sharded) return index_;
    return std::nullopt;
  }

  [[nodiscard]] bool is_for_all_ranks() const {
    switch (place().role) {
      case TapRole::weight:
      case TapRole::summed:
      case TapRole::shared:
        return true;
      case TapRole::issued:  // Only the ranks' shapes are compared, and a gather's may differ.
        return place().what.starts_with("all-reduce");
      case TapRole::step_input:
        return !is_float(tap().type()) && !place().has_matrix();
      default:
        return false;
    }
  }

  [[nodiscard]] bool had_agreeing_inputs() const {
    return place().role == TapRole::output && call_.place != nullptr &&
           call_.place->is_in_module_of(place()) && call_.agrees;
  }

  /// The same inputs must give the same output, unless the module holds a shard or cuts one out.
  [[nodiscard]] bool is_replicated_by_its_module() const {
    if (!had_agreeing_inputs()) return false;
    if (place().layer == Layer::whole) return true;
    if (place().has_matrix() || !call_.has_content) return false;
    const bool picks = is_float(static_cast<DType>(call_.shape.type)) && is_integer(tap().type());
    return tap().shape == call_.shape || (picks && tap().elements() > 0);
  }

  /// Shards differ on every rank, or in equal camps. A majority that agrees has no shard.
  [[nodiscard]] bool has_odd_ranks_out() const {
    if (step_.ranks().size() < 3 || is_in_shards_ || place().layer == Layer::sharded ||
        !is_float(tap().type()))
      return false;
    for (std::size_t rank = 0; rank < step_.ranks().size(); ++rank) {
      if (step_.tap(index_, rank).shape != tap().shape) return false;
    }
    const std::vector<int> most = step_.camps(index_).front();
    return 2 * most.size() > step_.ranks().size() &&
           step_.tap(index_, most.front()).digest.sum != 0;
  }

  [[nodiscard]] bool has_stream_shape() const {
    return !has_scatter_ && tap().shape == stream_shape_;
  }

  /// The residual stream has the shape of the all-reduces that feed it. It shows in what is
  /// returned right after one, and in the next norm. Sequence parallelism shards it, and shows as a
  /// scatter.
  [[nodiscard]] bool is_on_stream() const {
    if (place().layer == Layer::stream && place().what == "output") return !has_scatter_;
    if (!has_stream_shape()) return false;
    if (place().is_of_norm() && awaits_norm_) return !has_sharded_layer_;
    if (place().role == TapRole::step_input) return !place().has_matrix();
    return place().role == TapRole::output && is_after_sum_;
  }

  /// Whether it goes straight into an all-reduce or a reduce-scatter.
  [[nodiscard]] bool is_partial_sum() const {
    for (std::size_t later = index_ + 1; later < step_.size(); ++later) {
      const Place& next = step_.place(later);
      if (next.is_collective()) {
        return (next.what.starts_with("all-reduce") || next.what.starts_with("reduce-scatter")) &&
               next.role == TapRole::issued && step_.tap(later).elements() == tap().elements();
      }
      if (next.is_of_norm() || (next.has_matrix() && next.role == TapRole::input)) break;
    }
    return false;
  }

  void note_input() {
    if (call_.has_returned || call_.place == nullptr || !call_.place->is_in_module_of(place()))
      call_ = {.place = &place(), .shape = tap().shape};
    call_.agrees = call_.agrees && step_.agrees(index_);
    call_.has_content = call_.has_content || tap().digest.sum != 0;
  }

  /// Shards can agree on a constant, such as the softmax of one score. So a place is known to be
  /// replicated once it has agreed on two different tensors, or its own weights have.
  void note_agreement(Past& past) {
    if (place().is_of_norm() && has_stream_shape()) suspect_.reset();
    constexpr std::uint64_t kTooManyForChance = 16;
    const std::uint64_t sum = tap().digest.sum;
    if (sum == 0 || !is_float(tap().type()) || tap().elements() < kTooManyForChance) return;
    past.is_replicated = past.is_replicated || (place().has_matrix() && had_agreeing_inputs()) ||
                         (past.sum != 0 && past.sum != sum && past.shape == tap().shape);
    past.shape = tap().shape;
    past.sum = sum;
  }

  void note_shard(Past& past) {
    shards_.push_back(&past);
    if (!unexplained_ && !is_in_shards_ && !past.is_sharded && place().layer != Layer::sharded)
      unexplained_ = index_;
    past.was_guessed =
        past.was_guessed || (place().layer == Layer::weighted && had_agreeing_inputs());
    // Either this norm is of a shard, or the layer before it has none and is wrong. The stream
    // tells which, after the next all-reduce.
    if (place().is_of_norm() && awaits_norm_ && has_stream_shape() && !suspect_)
      suspect_ = unexplained_;
    is_in_shards_ = true;
    has_sharded_layer_ = has_sharded_layer_ || place().has_matrix();
  }

  void move_on() {
    const TapRole role = place().role;
    if (role == TapRole::input) is_after_sum_ = false;
    if (role == TapRole::output) call_.has_returned = true;
    if (role == TapRole::output && place().is_of_norm()) is_after_sum_ = awaits_norm_ = false;
    if (role == TapRole::issued || !place().is_collective()) return;
    last_collective_ = &place();
    if (role == TapRole::scattered) return;
    is_in_shards_ = has_sharded_layer_ = false;
    unexplained_.reset();
    if (role != TapRole::summed) return;
    stream_shape_ = tap().shape;
    is_after_sum_ = awaits_norm_ = true;
  }

  const GroupStep& step_;
  std::map<Situation, Past>& pasts_;
  std::size_t index_ = 0;
  Call call_;

  bool has_scatter_ = false;
  std::optional<TapShape> stream_shape_;  ///< Of the latest all-reduce, or else of the first.
  bool is_after_sum_ = false;             ///< No module has begun since an all-reduce.
  bool awaits_norm_ = true;               ///< None has returned since one, or since the start.

  // These are since the latest collective that made the ranks agree.
  const Place* last_collective_ = nullptr;
  bool is_in_shards_ = false;               ///< Some tap has differed.
  bool has_sharded_layer_ = false;          ///< One of a module with a matrix has.
  std::optional<std::size_t> unexplained_;  ///< The first, if no earlier step says why.

  std::optional<std::size_t> suspect_;
  std::optional<std::size_t> divergence_;
  std::vector<Past*> shards_;
};

std::optional<Finding> Agreement::check(const GroupStep& step, std::span<TapOutcome> outcomes) {
  Walk walk(step, pasts_);
  has_seen_scatter_ = has_seen_scatter_ || walk.has_scatter();
  for (std::size_t index = 0; index < step.size(); ++index) outcomes[index] = walk.take(index);
  if (const auto origin = walk.divergence()) {
    outcomes[*origin] = TapOutcome::differs;
    return step.difference_at(*origin);
  }
  walk.remember_shards();
  return std::nullopt;
}

std::set<std::string> Agreement::layers_taken_for_sharded() const {
  std::set<std::string> patterns;
  for (const auto& [situation, past] : pasts_) {
    if (past.was_guessed) patterns.insert(without_indices(std::get<0>(situation)->module));
  }
  return patterns;
}

}  // namespace lockstep
