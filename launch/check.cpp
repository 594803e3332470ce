#include "launch/check.hpp"

#include <fmt/format.h>

#include "launch/console.hpp"
#include "rig/check_run.hpp"
#include "rig/report/text.hpp"

namespace lockstep {
namespace {

/// Keeps the supervisor, and on rank 0 the user, up to date.
class Narrator final : public RunListener {
 public:
  explicit Narrator(const Session& session) : session_(&session), console_(session.job) {}

  void run_began(const Result& result) override {
    session_->supervisor.report(result);
    say(describe_setting(result) + '\n');
    if (!result.why_host.empty()) say(fmt::format("note: no GPU is used: {}\n", result.why_host));
    say_new_notes(result);
  }

  void window_checked(const Result& result, const CaseResult& running) override {
    // A report takes longer than a short window does.
    constexpr Seconds kInterval{0.25};
    if (since(last_report_) < kInterval && running.name == reported_case_) return;
    last_report_ = Clock::now();
    reported_case_ = running.name;
    session_->supervisor.report(result);
    if (session_->pair.rank() != 0) return;
    console_.show_progress(fmt::format("      {}: {} of {} rounds", running.name,
                                       running.rounds_checked,
                                       running.rounds * std::ssize(running.variants)));
  }

  void case_ended(const Result& result, const CaseResult& ended) override {
    session_->supervisor.report(result);
    say_new_notes(result);
    say(describe_case(result, ended));
  }

 private:
  void say(std::string_view lines) const {
    if (session_->pair.rank() == 0) console_.print(lines);
  }

  void say_new_notes(const Result& result) {
    for (; notes_said_ < result.notes.size(); ++notes_said_) {
      say(fmt::format("note: {}\n", result.notes[notes_said_]));
    }
  }

  const Session* session_;
  Console console_;
  std::size_t notes_said_ = 0;
  Clock::time_point last_report_;
  std::string reported_case_;
};

}  // namespace

void run_check(const Session& session, const DrafterFactory& make_drafter) {
  Narrator narrator(session);
  CheckRun run(session.options, session.matrix, session.result, narrator);
  run.run(session.pair, session.backend, make_drafter);
  session.supervisor.offer_baseline(run.signatures().to_text());
}

}  // namespace lockstep
