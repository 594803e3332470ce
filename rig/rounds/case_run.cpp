#include "rig/rounds/case_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "checks/drain_log.hpp"
#include "checks/flags.hpp"
#include "lockstep/events.hpp"
#include "rig/agreement.hpp"

namespace lockstep {
namespace {

/// The rounds of a window: as many as were asked for, if they fit.
std::size_t slots_for(const Setting& setting, const Case& of) {
  constexpr std::size_t kMemoryForWindows = std::size_t{1} << 30;
  constexpr std::size_t kRecordBytesPerCell = 320;  // For the contract's outputs and state.
  constexpr std::size_t kCopiesOfRecord = 3;        // The ring, and both ranks' on the host.
  const std::size_t variants = of.splits.size() * setting.links.size() * setting.modes.size();
  const std::size_t bytes =
      Feed::slot_bytes(of) + kCopiesOfRecord * kRecordBytesPerCell * of.largest().cells();
  const auto wanted = std::min<std::int64_t>(setting.options.drain_every, of.rounds);
  return std::clamp<std::size_t>(kMemoryForWindows / (variants * bytes), 1, wanted);
}

}  // namespace

CaseRun::CaseRun(const Setting& setting, const Case& of, Referee& referee)
    : setting_(&setting), case_(&of), referee_(&referee), slots_(slots_for(setting, of)) {
  prepare_variants();
  if (!layouts_agree()) return;
  for (const auto& variant : variants_) {
    slots_ = std::min(slots_, variant->slots());
    variant->make_ready();
    History& history = histories_.emplace_back();
    for (std::size_t shape = 0; shape < of.shapes.size(); ++shape) {
      history.remember(variant->snapshots(variant->peek(shape), 0, shape));
    }
  }
  draws_.resize(variants_.size());
  is_ready_ = true;
}

void CaseRun::prepare_variants() {
  Pulse& pulse = setting_->pair.pulse();
  pulse.enter(Phase::prepare);
  const events::Phase phase("prepare", case_->name.c_str());
  const InFlight flight(pulse);
  for (const int split : case_->splits) {
    for (Link* link : setting_->links) {
      for (const Mode mode : setting_->modes) {
        variants_.push_back(std::make_unique<Variant>(*setting_, *case_,
                                                      Variant::Choice{split, link, mode}, slots_));
      }
    }
  }
  setting_->backend.device().drain();
}

bool CaseRun::layouts_agree() {
  Terms terms;
  for (const auto& variant : variants_) {
    terms.emplace_back("the drafter's tensors", variant->describe_layouts());
  }
  if (auto finding = check_agreement(setting_->pair, terms)) findings_.push_back(*finding);
  return findings_.empty();
}

void CaseRun::run_window(const Observer& observer) {
  const std::int64_t end = std::min(
      case_->rounds, setting_->saboteur.window_end(next_round_, static_cast<std::int64_t>(slots_)));
  std::vector<Window> windows;
  windows.reserve(variants_.size());
  const std::string request = fmt::format("{}/{}-{}", case_->name, next_round_, end - 1);
  for (const auto& variant : variants_) windows.push_back(variant->run(next_round_, end, request));

  setting_->pair.pulse().enter(Phase::check, end - 1);
  const events::Stage stage("checks");
  events::Phase phase("check", request.c_str());
  // Signing must go round by round, and takes as long as all the checks do on several cores.
  auto observing = std::async(std::launch::async, [&] {
    for (std::int64_t round = next_round_; round < end; ++round) {
      observer(variants_[0]->snapshots(windows[0], round - next_round_, case_->shape_of(round)));
    }
  });
  const Rounds rounds = follow_state(windows, end);
  judge(rounds, request);
  observing.get();
  emit_verdicts(rounds, request);
  if (!findings_.empty()) phase.fail();
  if (setting_->instruments.hears_calls()) checks_run_.insert(Check::quiet);
  if (!findings_.empty() && evidence_.empty()) keep_evidence(rounds);
  const Promise& promise = referee_->promise();
  checks_run_.merge(checks_that_apply(rounds.front().front().pair[0], promise));
  if (setting_->options.oracle_every == 0 && findings_.empty()) checks_run_.erase(Check::oracle);
  for (std::size_t which = 0; which < variants_.size(); ++which) {
    if (baseline_for(rounds.front(), which, promise) != nullptr)
      checks_run_.insert(Check::baseline);
  }
  next_round_ = end;
}

void CaseRun::emit_verdicts(const Rounds& rounds, const std::string& request) const {
  if (lockstep_events_recording() == 0) return;
  for (std::size_t which = 0; which < variants_.size(); ++which) {
    DrainLog log;
    for (const auto& observations : rounds) log.add(observations[which].pair);
    // The verdict is the window's: a check keeps its earliest finding, whichever variant has it.
    log.emit(request, variants_[which]->name(), findings_.empty() ? nullptr : &findings_.front());
  }
}

void CaseRun::keep_evidence(const Rounds& rounds) {
  const Finding& first = findings_.front();
  for (std::size_t index = 0; index < rounds.size(); ++index) {
    const std::int64_t round = next_round_ + static_cast<std::int64_t>(index);
    if (std::abs(round - first.round.value_or(round)) > RoundState::kReach) continue;
    for (const Observation& observation : rounds[index]) {
      if (observation.variant == first.variant) evidence_.emplace_back(round, observation.pair);
    }
  }
}

/// Each variant is tested alone, since they may share their random numbers, and so may cases.
void CaseRun::test_draws() {
  for (std::size_t which = 0; which < draws_.size(); ++which) {
    auto finding =
        draws_[which].verdict(setting_->false_alarm_rate / static_cast<double>(variants_.size()));
    if (!finding) continue;
    finding->round = next_round_ - 1;
    finding->variant = variants_[which]->name();
    keep_earliest(findings_, {*finding});
  }
}

/// The part of checking that must go round by round. It is cheap, so both ranks do all of it.
CaseRun::Rounds CaseRun::follow_state(const std::vector<Window>& windows, std::int64_t end) {
  Rounds rounds(end - next_round_);
  for (std::size_t index = 0; index < rounds.size(); ++index) {
    const std::int64_t round = next_round_ + static_cast<std::int64_t>(index);
    const std::size_t shape = case_->shape_of(round);
    const RoundInputs inputs = case_->inputs(round);
    has_selected_ = has_selected_ || inputs.live_rows > 0;
    for (std::size_t which = 0; which < variants_.size(); ++which) {
      const Variant& variant = *variants_[which];
      History& history = histories_[which];
      const SnapshotPair pair = variant.snapshots(windows[which], index, shape);
      rounds[index].push_back({variant.name(), variant.split(), pair, history.sticky_rows()});
      if (auto finding = history.check_advance(pair, round)) {
        finding->round = round;
        finding->variant = variant.name();
        keep_earliest(findings_, {*finding});
      }
      history.remember(pair);
      if (referee_->promise().level == PromiseLevel::sampled)
        draws_[which].add(Draft::in(pair[0]).value(), inputs);
      for (int row = 0; row < case_->shapes[shape].batch; ++row) {
        if (exchange_failed(pair, row)) links_are_sound_ = false;
      }
    }
  }
  return rounds;
}

/// The rest, of which each rank does a share.
void CaseRun::judge(const Rounds& rounds, const std::string& request) {
  const Pair& pair = setting_->pair;
  Findings mine = referee_->judge(*case_, next_round_, rounds);
  for (const auto& variant : variants_) keep_earliest(mine, variant->loud_calls());
  events::emit("findings", request.c_str(), {}, LOCKSTEP_MARK_SEND);
  const Findings theirs = findings_from_json(pair.swap_text(to_json(mine)));
  events::emit("findings", request.c_str(), {}, LOCKSTEP_MARK_RECEIVE);
  // In the same order on both, since both may have broken the quiet in one round.
  keep_earliest(findings_, pair.rank() == 0 ? mine : theirs);
  keep_earliest(findings_, pair.rank() == 0 ? theirs : mine);
}

std::vector<std::string> CaseRun::variant_names() const {
  std::vector<std::string> names;
  names.reserve(variants_.size());
  for (const auto& variant : variants_) names.push_back(variant->name());
  return names;
}

}  // namespace lockstep
