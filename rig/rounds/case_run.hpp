#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "checks/history.hpp"
#include "checks/judge.hpp"
#include "checks/oracle/draw_test.hpp"
#include "rig/bundle/round_state.hpp"
#include "rig/rounds/referee.hpp"
#include "rig/rounds/variant.hpp"

namespace lockstep {

/// The round loop of one case. Its variants take turns window by window, so that they can be
/// compared in constant memory, and the oracle answers each round once for all of them.
/// Both ranks must make the same calls together, and get the same results.
class CaseRun {
 public:
  /// Sees each round of the first variant, in order, on a thread of its own.
  using Observer = std::function<void(const SnapshotPair&)>;

  /// Brings every variant to its first round, unless the ranks' tensors differ: then there is an
  /// `inputs` finding, and no round may be run.
  CaseRun(const Setting& setting, const Case& of, Referee& referee);

  /// Runs and checks the next window.
  void run_window(const Observer& observer);
  /// After the last window: the check that needs all of a `sampled` drafter's rounds.
  void test_draws();

  [[nodiscard]] std::int64_t rounds_run() const { return next_round_; }
  [[nodiscard]] bool can_go_on() const { return is_ready_ && next_round_ < case_->rounds; }
  [[nodiscard]] std::size_t window_rounds() const { return slots_; }
  [[nodiscard]] std::vector<std::string> variant_names() const;
  /// Of the first variant's first shape.
  [[nodiscard]] const Layout& layout() const { return variants_.front()->layout(0); }
  [[nodiscard]] const std::string& own_inputs() const {
    return variants_.front()->feed().own_terms();
  }
  /// Each check's earliest.
  [[nodiscard]] const Findings& findings() const { return findings_; }
  /// The rounds around the first finding.
  [[nodiscard]] const std::vector<RoundState>& evidence() const { return evidence_; }
  /// Those that have had something to look at.
  [[nodiscard]] const std::set<Check>& checks_run() const { return checks_run_; }
  /// False while every row so far has been padding.
  [[nodiscard]] bool has_selected() const { return has_selected_; }
  /// After a failed exchange, a link may hold stray messages, and each case would wait anew.
  [[nodiscard]] bool links_are_sound() const { return links_are_sound_; }

 private:
  using Rounds = Referee::Rounds;

  void prepare_variants();
  [[nodiscard]] bool layouts_agree();
  [[nodiscard]] Rounds follow_state(const std::vector<Window>& windows, std::int64_t end);
  void judge(const Rounds& rounds, const std::string& request);
  void emit_verdicts(const Rounds& rounds, const std::string& request) const;
  void keep_evidence(const Rounds& rounds);

  const Setting* setting_;
  const Case* case_;
  Referee* referee_;
  std::size_t slots_;
  std::vector<std::unique_ptr<Variant>> variants_;
  std::vector<History> histories_;
  std::vector<DrawTest> draws_;
  std::int64_t next_round_ = 0;
  Findings findings_;
  std::vector<RoundState> evidence_;
  bool is_ready_ = false;
  bool has_selected_ = false;
  std::set<Check> checks_run_;
  bool links_are_sound_ = true;
};

}  // namespace lockstep
