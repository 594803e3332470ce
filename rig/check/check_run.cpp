#include "rig/check/check_run.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <future>
#include <utility>
#include "lockstep/events.hpp"
#include "ranks/backends/backend.hpp"
#include "rig/check/output_log.hpp"
#include "rig/rounds/links.hpp"
#include "rig/rounds/variant.hpp"

namespace lockstep {
namespace {

std::vector<Mode> modes_for(const PlaceOptions& options, const Backend& backend, Result& result) {
  if (backend.kind() == BackendKind::cuda) {
    return options.modes.empty() ? std::vector{Mode::graph, Mode::eager} : options.modes;
  }
  if (std::ranges::find(options.modes, Mode::graph) != options.modes.end()) {
    result.notes.emplace_back("the host backend has no graphs, so the rounds run eagerly");
  }
  return {Mode::eager};
}

std::vector<Link*> choose_links(const PlaceOptions& options, const Claims& drafter, Links& links) {
  if (options.links.empty()) return {&links.best_for(drafter)};
  std::vector<Link*> chosen;
  for (const LinkKind kind : options.links) {
    if (!drafter.can_use(kind))
      throw UsageError(fmt::format("the drafter can't use the {} link", name_of(kind)));
    chosen.push_back(&links.open(kind));
  }
  return chosen;
}

bool links_work(const Setting& setting, Result& result) {
  if (setting.group.size() == 1) return true;
  for (Link* link : setting.links) {
    events::Phase phase("link-test", "run", {{"link", std::string(name_of(link->kind()))}});
    auto finding = test_link(setting.group, setting.backend, *link, setting.limits.patience());
    if (!finding) continue;
    phase.fail();
    result.findings.push_back(*finding);
  }
  result.mark_run(Check::link);
  return result.findings.empty();
}

bool exchange_failed_in(const Window& window) {
  return std::ranges::any_of(window.variants, [](const Window::Records& records) {
    return std::ranges::any_of(records.rounds, any_exchange_failed);
  });
}

/// Takes one case after another from its workload to its verdict.
struct CaseRunner {
  const CheckOptions& options;
  const Setting& setting;
  GroupJudge& judge;
  OutputLog& outputs;
  Result& result;
  RunListener& listener;
  const Matrix& matrix;
  double cases_of_job;
  /// After a failed exchange, a link may hold stray messages, and each case would wait anew.
  bool links_are_sound = true;

  void run(const Case& of, CaseResult& outcome) {
    const auto start = Clock::now();
    Variants variants(setting, of);
    outcome.variants = variants.names();
    Findings findings = variants.make_ready();
    if (findings.empty()) {
      findings = run_rounds(of, variants, start, outcome);
    } else if (findings.front().check == Check::sticky) {
      links_are_sound = false;
    }

    for (const Finding& finding : findings)
      result.findings.emplace_back(finding).case_name = of.name;
    if (findings.empty() && of.bound && !has_reached_bound(of, outcome)) refuse_bound(of, outcome);
    if (of.rounds == kMaxRounds) outcome.rounds = variants.rounds_run();
    outcome.verdict = findings.empty() ? Verdict::pass : Verdict::fail;
    outcome.seconds = std::round(since(start).count() * 1000) / 1000;
    listener.case_ended(result, outcome);
  }

  Findings run_rounds(const Case& of, Variants& variants, Clock::time_point start,
                      CaseResult& outcome) {
    note_short_windows(of, variants);
    judge.begin(of);
    outputs.begin(of, variants.first());
    listener.case_began();

    const bool runs_to_bound = of.bound && !options.cases.rounds && !options.cases.duration;
    Findings findings;
    do {
      const Window window = variants.run_window();
      const Findings found = judge_window(of, window, !findings.empty(), outcome);
      if (!found.empty()) follow_up(window, found, findings.empty() && result.findings.empty());
      keep_earliest(findings, found);
      listener.window_checked(result, outcome);
      // A saved file has every round. Otherwise the first bad window tells all there is to know.
    } while (variants.rounds_run() < of.rounds && (findings.empty() || !options.save.empty()) &&
             has_time(start) && !(runs_to_bound && is_settled(of, outcome)));

    keep_earliest(findings, outputs.end(of, variants.rounds_run() == of.rounds));
    return findings;
  }

  Findings judge_window(const Case& of, const Window& window, bool has_failed,
                        CaseResult& outcome) {
    // Hashing must go round by round, and takes as long as all the checks do on several cores.
    auto logging = std::async(std::launch::async, [&] { outputs.add(window.variants[0].rounds); });
    Findings found = judge.judge(window);
    logging.get();
    const auto [of_tokens, summary] = judge.test_tokens(outcome.variants, false_alarm_rate(of));
    // A drafter's other faults skew its draws too, which is then no news.
    if (of.requests || (found.empty() && !has_failed)) keep_earliest(found, of_tokens);

    outcome.lossless = summary;
    outcome.rounds_checked = window.end * std::ssize(window.variants);
    note_checks_run(judge.checks_run(), judge.has_had_live_row(), result);
    if (setting.instruments.hears_calls()) result.mark_run(Check::quiet);
    return found;
  }

  /// Half of the run's goes to the cases that have a bound to reach.
  [[nodiscard]] double false_alarm_rate(const Case& of) const {
    const auto has_bound = [](const Case& one) { return one.bound.has_value(); };
    const auto bounded = static_cast<double>(std::ranges::count_if(matrix.cases, has_bound));
    const double more = of.bound ? static_cast<double>(matrix.cases.size()) / bounded : 0;
    return kFalseAlarmRate / cases_of_job * (bounded == 0 ? 1 : (1 + more) / 2);
  }

  static bool has_reached_bound(const Case& of, const CaseResult& outcome) {
    return outcome.lossless.value_or(LosslessSummary()).bound <= of.bound;
  }

  /// Tokens that look wrong, though not yet beyond doubt, are worth some more.
  [[nodiscard]] bool is_settled(const Case& of, const CaseResult& outcome) const {
    constexpr double kChanceOfSuspicion = 0.05;
    constexpr double kMostOvershoot = 4;
    return has_reached_bound(of, outcome) &&
           (outcome.lossless.value_or(LosslessSummary()).bound * kMostOvershoot <= of.bound ||
            judge.test_tokens(outcome.variants, kChanceOfSuspicion).findings.empty());
  }

  [[noreturn]] void refuse_bound(const Case& of, const CaseResult& outcome) const {
    throw UsageError(fmt::format(
        "in {}, {}; raise {} or --bound", of.name,
        outcome.lossless.value_or(LosslessSummary()).describe_shortfall(of.bound.value_or(1)),
        options.cases.duration ? "--duration" : "--rounds"));
  }

  void follow_up(const Window& window, const Findings& found, bool is_first) {
    if (!setting.group.all(!exchange_failed_in(window))) links_are_sound = false;
    if (is_first) listener.first_failure(judge.states_around(found.front(), window));
  }

  [[nodiscard]] bool has_time(Clock::time_point start) const {
    const auto duration = options.cases.duration;
    return !duration || setting.group.all(since(start) < *duration / result.cases.size());
  }

  void note_short_windows(const Case& of, const Variants& variants) {
    const std::int64_t wanted = std::min<std::int64_t>(options.rounds.drain_every, of.rounds);
    if (std::cmp_greater_equal(variants.window_rounds(), wanted)) return;
    result.notes.push_back(fmt::format("{} drains every {} rounds, to stay within memory", of.name,
                                       variants.window_rounds()));
  }
};

}  // namespace

Baseline run_cases(const CheckOptions& options, const Matrix& matrix, const Share& share,
                   const Rank& rank, Result& result, RunListener& listener) {
  const auto& [group, backend, make_drafter, folder] = rank;
  const std::vector<const Case*> cases = share.cases_in(matrix);
  if (matrix.recorded) require_comparable(*matrix.recorded, matrix);
  list_cases(matrix, cases, result);

  Instruments instruments(options.recording, options.limits.usual, group, backend, folder, result);
  Links links(group, backend, options.limits.patience(), result.notes);
  Setting setting{.options = options.rounds,
                  .limits = options.limits,
                  .seed = options.cases.seed,
                  .group = group,
                  .backend = backend,
                  .modes = modes_for(options.place, backend, result),
                  .drafter = matrix.drafter,
                  .make_drafter = make_drafter,
                  .faults = {options.fault, options.jitter_of(group.rank())},
                  .instruments = instruments};
  for (Link* link : choose_links(options.place, matrix.drafter, links)) {
    setting.links.push_back(setting.faults.wrap(*link, backend.device()));
    result.links.emplace_back(name_of(link->kind()));
  }
  for (const Mode mode : setting.modes) result.modes.emplace_back(name_of(mode));
  note_gaps(options, matrix, result);
  enforce_requirements(options, result);
  listener.run_began(result);

  GroupJudge judge(options.rounds, group, backend, matrix.drafter.promise);
  OutputLog outputs(matrix, group, options.save);
  CaseRunner runner{options, setting,  judge,  outputs,
                    result,  listener, matrix, static_cast<double>(share.cases_of_job(matrix))};
  runner.links_are_sound = links_work(setting, result);
  for (std::size_t index = 0; runner.links_are_sound && index < cases.size(); ++index) {
    if (matrix.is_gated(*cases[index])) result.mark_run(Check::baseline);
    runner.run(*cases[index], result.cases[index]);
  }
  instruments.finish(result);

  if (matrix.recorded && share.group == 0)
    std::ranges::copy(find_dropped_cases(*matrix.recorded, matrix),
                      std::back_inserter(result.findings));
  enforce_requirements(options, result);
  const std::string why_unproven = group.gather_text(outputs.variety().why_unproven()).front();
  if (result.findings.empty())
    require_proof(options.cases, judge.has_had_live_row(), why_unproven, result);
  note_gaps_of_share(matrix, cases, result);
  if (const std::string gap = outputs.variety().gap();
      !gap.empty() && !options.drafter.source.empty())
    result.not_checked.push_back(gap);

  group.pulse().enter(Phase::teardown);
  const events::Phase teardown("teardown", "run", {{"of", "links"}});
  setting.faults.before_teardown();
  links.close();
  return outputs.signatures();
}

}  // namespace lockstep
