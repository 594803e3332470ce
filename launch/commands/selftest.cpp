#include "launch/commands/commands.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/faults/faulty_wire.hpp"
#include "launch/processes/process.hpp"
#include "launch/trials/trial.hpp"
#include "launch/verdict/run_folder.hpp"
#include "launch/verdict/verdict.hpp"
#include "rig/results/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kPlantedRound = 3;
constexpr std::string_view kSelftestLine = "{:<21}{:<13}{:<13}{:<6}{:<9}{}\n";

/// The least promise under which a fault around a user's drafter must be caught. Empty for a fault
/// that needs the drafter's code, or is not about the drafter.
std::optional<PromiseLevel> promise_needed_for(FaultKind kind) {
  switch (kind) {
    case FaultKind::stale_logits:
    case FaultKind::nan_logit:
    case FaultKind::skip_round:
      return PromiseLevel::sampled;
    case FaultKind::seed_skew:
      return PromiseLevel::close;
    default:
      return std::nullopt;
  }
}

std::string or_dash(const auto& value) { return value ? fmt::to_string(*value) : "-"; }

class Selftest {
 public:
  Selftest(const CheckOptions& options, fs::path folder, Result& result)
      : options_(&options),
        folder_(std::move(folder)),
        result_(&result),
        settings_(options.as_given) {
    settings_.erase("--junit");
    if (is_built_in()) settings_.merge(Settings{{"--vocab", "2000"}, {"--markov-rank", "16"}});
  }

  void run() {
    control("healthy", {});
    if (!result_->findings.empty()) return;  // Then a finding would say nothing about a fault.
    control("healthy-jittered", {{"--jitter", ""}, {"--rounds", is_built_in() ? "2000" : "100"}});
    if (is_built_in()) {
      control("healthy-at-wrap", {{"--start-epoch", fmt::to_string(kSignedTagWrap - 32)}});
      control("healthy-padding", {{"--workload", "padding-rows,padded-vocab,ties,cached"}});
      control("healthy-accept", accept_step({{"--workload", "accept"}}));
    }
    int planted = 0;
    int caught = 0;
    for (const FaultInfo& info : all_faults()) {
      if (!is_built_in() && !promise_needed_for(info.kind)) continue;
      if (const auto reason = why_not_here(info)) {
        show(std::string(info.name), "skipped", {}, {});
        result_->cases_skipped.push_back({std::string(info.name), *reason});
        result_->not_checked.push_back(fmt::format("{} ({})", info.name, *reason));
        continue;
      }
      ++planted;
      caught += plant(info) ? 1 : 0;
    }
    say(fmt::format("{} of {} faults caught\n", caught, planted));
    if (caught == 0 && result_->findings.empty()) {
      throw UsageError(
          "the drafter's promise lets every fault through, so nothing was shown; promise more, or "
          "watch a counter with the role advance");
    }
  }

 private:
  [[nodiscard]] bool is_built_in() const { return options_->drafter.source.empty(); }

  static Settings accept_step(Settings settings) {
    settings.emplace("--verifier", kBuiltInVerifier);
    return settings;
  }

  Result trial(const std::string& name, Settings settings) {
    settings.merge(Settings(settings_));
    if (settings.contains("--verifier")) {  // Its own sizes are small enough for many tokens.
      for (const char* size : {"--vocab", "--batch", "--depth"}) settings.erase(size);
      settings.emplace("--ranks", fmt::to_string(options_->place.ranks));
    }
    const auto start = Clock::now();
    Result outcome = run_trial(settings, folder_ / kTrialsName / name);
    if (outcome.exit_code > ExitCode::failed) require_verdict(outcome);
    result_->cases.push_back(
        {.name = name,
         .workload = outcome.cases.empty() ? "" : outcome.cases.front().workload,
         .rounds_checked = outcome.rounds_checked(),
         .seconds = since(start).count()});
    for (const Check check : outcome.checks_run) result_->mark_run(check);
    return outcome;
  }

  void settle(const std::string& name, std::optional<Finding> complaint) {
    result_->cases.back().verdict = complaint ? Verdict::fail : Verdict::pass;
    if (!complaint) return;
    complaint->case_name = name;
    complaint->message += fmt::format("; see {}", (folder_ / kTrialsName / name).string());
    result_->findings.push_back(*complaint);
  }

  void control(const std::string& name, Settings settings) {
    if (!settings_.contains("--workload")) settings.emplace("--workload", "model");
    const Result outcome = trial(name, std::move(settings));
    require_verdict(outcome);
    if (result_->backend.empty()) take_setting(outcome);
    const auto failure =
        outcome.findings.empty() ? std::nullopt : std::optional(outcome.findings.front());
    show(name, failure ? "FAILED" : "passed", failure, {});
    settle(name, failure);
  }

  void take_setting(const Result& outcome) {
    Result own = std::exchange(*result_, outcome);
    result_->cases = std::move(own.cases);
    result_->findings.clear();
    result_->notes.clear();
    result_->replay.clear();
    say(describe_setting(outcome) + '\n' + describe_drafter(outcome) +
        fmt::format(kSelftestLine, "fault", "outcome", "check", "rank", "planted", "found"));
  }

  /// Why the fault can't show in the setting that the controls had.
  [[nodiscard]] std::optional<std::string> why_not_here(const FaultInfo& info) const {
    if (info.needs_peer() && result_->ranks == 1) return "it needs two ranks";
    if (info.is_race && !result_->has_link(LinkKind::peer)) return "it is a race on the peer link";
    return info.needs_cuda_calls() ? result_->why_skipped(Check::quiet) : std::nullopt;
  }

  bool plant(const FaultInfo& info) {
    // More ranks would only repeat an accept step's tokens.
    const std::string name(info.name);
    const bool is_alone = usual_ranks({{"--inject", name}}) == 1;
    const int ranks = is_alone ? 1 : result_->ranks;
    Fault fault{info.kind, info.victims == Victims::last ? ranks - 1 : ranks / 2,
                info.has_round ? kPlantedRound : 0};
    fault.fit_to(ranks);
    Settings settings{{"--inject", fault.to_text()}};
    if (is_alone) settings.emplace("--ranks", "1");
    // Several faults show only when a wait runs out.
    if (is_built_in() && !is_of_accept_step(info.kind) && !settings_.contains("--timeout"))
      settings.emplace("--timeout", "4");
    const Result outcome =
        trial(name, is_of_accept_step(info.kind) ? accept_step(settings) : settings);
    const std::optional<Finding> found = catch_in(outcome, fault);
    const PromiseLevel level = result_->drafter->promise.level;
    const bool is_excused = !found && !is_built_in() && level < promise_needed_for(info.kind);
    show(name,
         found        ? "caught"
         : is_excused ? "let through"
                      : "MISSED",
         found, info.has_round ? std::optional(fault.round) : std::nullopt);
    if (is_excused) {
      result_->not_checked.push_back(
          fmt::format("{} (the promise '{}' lets it through)", name, name_of(level)));
    }
    settle(name, found || is_excused ? std::nullopt
                                     : std::optional(Finding{info.caught_by.front(),
                                                             "it missed the planted fault"}));
    return found.has_value();
  }

  /// A user's drafter has other tensors than ours, so there any check counts, and so does the
  /// drafter's own refusal. Nothing counts that came before the fault.
  [[nodiscard]] std::optional<Finding> catch_in(const Result& outcome, const Fault& fault) const {
    if (outcome.links.empty()) return std::nullopt;  // It never got as far as the fault.
    for (const Finding& finding : outcome.findings) {
      const bool hung_outside_rounds = finding.check == Check::deadline && !finding.round;
      if (finding.round.value_or(hung_outside_rounds ? 0 : fault.round) < fault.round)
        return std::nullopt;
      if (!is_built_in()) {
        // Of these faults only a skipped round can make a drafter hang.
        if (finding.check != Check::deadline || fault.kind == FaultKind::skip_round) return finding;
        continue;
      }
      // NCCL waits without a limit for a rank that stays away, and all ranks are then waiting.
      const bool stays_away =
          fault.kind == FaultKind::skip_round || fault.kind == FaultKind::absent_peer;
      if (stays_away && finding.check == Check::deadline && outcome.has_link(LinkKind::nccl))
        return finding;
      const bool is_about_fault = finding.check != Check::deadline || finding.rank == fault.rank;
      if (is_about_fault && must_catch(finding.check, fault)) return finding;
    }
    const bool has_refused = outcome.verdict == Verdict::error && !outcome.is_clean();
    return !is_built_in() && has_refused ? std::optional(Finding{Check::error}) : std::nullopt;
  }

  /// With one rank, the oracle stands in for `equal`.
  [[nodiscard]] bool must_catch(Check check, const Fault& fault) const {
    const std::vector<Check>& checks = fault.info().caught_by;
    return std::ranges::count(checks, check) > 0 ||
           (result_->ranks == 1 && check == Check::oracle && checks.front() == Check::equal);
  }

  static void show(const std::string& name, std::string_view outcome,
                   const std::optional<Finding>& found, std::optional<std::int64_t> planted) {
    const Finding shown = found.value_or(Finding{});
    say(fmt::format(kSelftestLine, name, outcome, found ? name_of(shown.check) : "-",
                    or_dash(shown.rank), or_dash(planted), or_dash(shown.round)));
  }

  const CheckOptions* options_;
  fs::path folder_;
  Result* result_;
  Settings settings_;
};

}  // namespace

ExitCode run_selftest(const CheckOptions& options, const OutputOptions& output) {
  note_interruptions();
  return run_bare_command(output, options.place.ranks,
                          [&options](const RunFolder& folder, Result& result) {
                            Selftest(options, folder.path, result).run();
                            result.conclude(Result::Rounds::may_be_none);
                          });
}

}  // namespace lockstep
