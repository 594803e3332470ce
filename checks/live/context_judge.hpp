#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <span>

#include "checks/history.hpp"
#include "checks/live/excerpt.hpp"
#include "checks/live/kept_inputs.hpp"
#include "checks/live/ring_image.hpp"
#include "checks/oracle/draw_test.hpp"

namespace lockstep {

/// Checks the rounds of one context of a live engine, as both ranks' records of them come in.
class ContextJudge {
 public:
  /// Rounds before `earlier.next_round` were checked by another judge, and may be gone.
  explicit ContextJudge(Progress earlier = {});

  /// Throws UsageError if the records don't fit their description.
  void take(int rank, Excerpt excerpt);

  /// Checks the rounds that both ranks have told of. `constants` is either rank's slot of them.
  /// `false_alarm_rate` is for all that this judge ever says of a `sampled` drafter's tokens.
  void judge(std::span<const std::byte> constants, double false_alarm_rate);
  /// The ranks have stopped, so they must have done the same.
  void require_same_rounds();

  /// The findings have no case name.
  [[nodiscard]] Progress progress() const;
  [[nodiscard]] std::int64_t rounds_for_oracle() const { return rounds_for_oracle_; }
  [[nodiscard]] const std::set<Check>& checks_run() const { return checks_run_; }

 private:
  struct Side {
    ContextSpec spec;
    Layout results;
    Layout inputs;
    std::uint64_t finished = 0;
    std::deque<RoundRecord> records;
  };

  [[nodiscard]] bool ranks_agree();
  void judge_round(const RoundRecord& first, const RoundRecord& second);
  [[nodiscard]] Findings judge_with_inputs(const SnapshotPair& results, const SnapshotPair& inputs,
                                           std::int64_t round);
  void test_draws(double false_alarm_rate);
  void limit_backlog();

  std::array<std::optional<Side>, 2> sides_;
  Progress progress_;
  std::optional<Finding> overflow_;  ///< Apart, so that it hides no `advance` finding.
  std::optional<std::uint64_t> last_judged_;
  History history_;
  std::optional<EngineOracle> oracle_;
  DrawTest draws_;
  std::int64_t draws_tested_ = 0;
  int looks_ = 0;
  std::int64_t rounds_for_oracle_ = 0;
  std::set<Check> checks_run_;
};

}  // namespace lockstep
