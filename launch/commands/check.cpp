#include "launch/commands/commands.hpp"

#include <fmt/format.h>

#include <sstream>

#include "launch/processes/process.hpp"
#include "launch/verdict/verdict.hpp"
#include "lockstep/events.hpp"
#include "ranks/plugins/plugin.hpp"
#include "rig/bundles/bundle.hpp"
#include "rig/check/check_run.hpp"
#include "rig/plan/matrix.hpp"
#include "rig/results/text.hpp"
#include "rig/rounds/agreement.hpp"

namespace lockstep {
namespace {

/// Keeps the supervisor, and on rank 0 the user, up to date.
class ProgressPrinter final : public RunListener {
 public:
  explicit ProgressPrinter(const Session& session) : session_(&session), console_(session.job) {}

  void run_began(const Result& result) override {
    session_->supervisor.report(result);
    say(describe_setting(result) + '\n' + describe_drafter(result));
    if (!result.why_host.empty()) say(note_line("no GPU is used: " + result.why_host));
    say_new_notes(result);
  }

  void window_checked(const Result& result, const CaseResult& running) override {
    // A report takes longer than a short window does.
    constexpr Seconds kInterval{0.25};
    if (since(last_report_) < kInterval && running.name == reported_case_) return;
    last_report_ = Clock::now();
    reported_case_ = running.name;
    session_->supervisor.report(result);
    if (session_->job.rank != 0) return;
    const std::string of_all =
        session_->options.cases.duration
            ? ""
            : fmt::format(" of {}", running.rounds * std::ssize(running.variants));
    console_.show_progress(
        fmt::format("      {}: {}{} rounds", running.name, running.rounds_checked, of_all));
  }

  void first_failure(const std::vector<RoundState>& around) override {
    if (session_->group.rank() != 0) return;
    try {
      for (const RoundState& state : around) state.write(bundle_folder_in(session_->folder));
    } catch (const UsageError& error) {
      say(note_line(fmt::format("the bundle lacks the ranks' state: {}", error.what())));
    }
  }

  void case_ended(const Result& result, const CaseResult& ended) override {
    session_->supervisor.report(result);
    say_new_notes(result);
    say(describe_case(result, ended));
  }

  void say_new_notes(const Result& result) {
    for (; notes_said_ < result.notes.size(); ++notes_said_) {
      say(note_line(result.notes[notes_said_]));
    }
  }

 private:
  void say(std::string_view lines) const {
    if (session_->group.rank() != 0) return;
    if (session_->group.count() == 1) return console_.print(lines);
    std::istringstream unlabelled{std::string(lines)};
    for (std::string line; std::getline(unlabelled, line);)
      console_.print(fmt::format("{} {}: {}\n", word_for_group(session_->group.size()),
                                 session_->group.index(), line));
  }

  const Session* session_;
  Console console_;
  std::size_t notes_said_ = 0;
  Clock::time_point last_report_;
  std::string reported_case_;
};

void check_cases(const Session& session, const Matrix& matrix, const DrafterFactory& make_drafter,
                 ProgressPrinter& progress) {
  const Baseline signatures = run_cases(
      session.options, matrix, session.share,
      {session.group, session.backend, make_drafter, session.folder}, session.result, progress);
  if (matrix.drafter.promise.deterministic && !session.options.cases.duration)
    session.supervisor.offer_baseline(signatures.to_text());
}

Terms skipped_in(const Matrix& matrix) {
  std::string names;
  for (const SkippedCase& skipped : matrix.skipped) names += ' ' + skipped.name;
  return {{"the cases that the drafter skips", names.empty() ? "none" : names.substr(1)}};
}

Plugin load_plugin(const CheckOptions& options) {
  const events::Phase phase("load", "run", {{"drafter", options.drafter.source}});
  return Plugin(plugin_request(options.drafter, options.fault));
}

void check_plugin(const Session& session, ProgressPrinter& progress) {
  session.group.pulse().enter(Phase::prepare);
  const Plugin plugin = load_plugin(session.options);
  Matrix matrix = keep_supported(session.matrix, std::bind_front(&Plugin::why_unsupported, &plugin),
                                 session.options.cases);
  if (session.backend.kind() == BackendKind::cuda) {
    for (Case& one : matrix.cases) one.rounds *= one.times_on_gpu;
  }
  if (auto disagreement = check_job_agreement(session.group, skipped_in(matrix))) {
    return session.result.findings.push_back(*disagreement);
  }
  check_cases(session, matrix, plugin_drafters(plugin), progress);
  for (const std::string& name : plugin.unread_options()) {
    session.result.notes.push_back(
        fmt::format("the {} never read its option '{}'", plugin.claims().kind(), name));
  }
  progress.say_new_notes(session.result);
  plugin.unload();
}

}  // namespace

void run_check(const Session& session, const DrafterFactory& make_built_in) {
  ProgressPrinter progress(session);
  if (!session.options.drafter.source.empty()) return check_plugin(session, progress);
  check_cases(session, session.matrix, make_built_in, progress);
}

}  // namespace lockstep
