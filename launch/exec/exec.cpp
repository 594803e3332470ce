#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "base/child.hpp"
#include "base/escape.hpp"
#include "base/events/event_file.hpp"
#include "base/file.hpp"
#include "base/number.hpp"
#include "checks/equal.hpp"
#include "checks/timing/round_timer.hpp"
#include "launch/commands/commands.hpp"
#include "launch/exec/engine.hpp"
#include "launch/exec/tap_run.hpp"
#include "launch/processes/process.hpp"
#include "launch/verdict/verdict.hpp"
#include "rig/check/check_run.hpp"
#include "rig/results/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNoProbe =
    "no Python process of it used PyTorch, and no probe of it wrote to LOCKSTEP_PROBE_DIR; give "
    "the engine a probe that is switched on and has no folder of its own, or judge that folder "
    "with `lockstep diff FOLDER`";

/// Points an engine's recorders and timers at a run's folder, through the environment.
class EngineRecording {
 public:
  EngineRecording(const RecordingOptions& options, const RunFolder& folder)
      : folder_(&folder), profiles_(options.profile) {
    const fs::path place = fs::absolute(folder.path);
    ::setenv(kEventsFolderVariable, options.events ? place.c_str() : "", 1);
    ::setenv(kRunIdVariable, folder.run_id.c_str(), 1);
    ::setenv(kMarkerVariable, (place / kMarkerName).c_str(), 1);
    if (!profiles_) return;
    require_no_rounds_in(place);
    replace_file(place / kMarkerName, "exec\n");
  }

  EngineRecording(const EngineRecording&) = delete;
  EngineRecording& operator=(const EngineRecording&) = delete;
  ~EngineRecording() {
    std::error_code ignored;
    if (profiles_) fs::remove(folder_->path / kMarkerName, ignored);
  }

  /// After the engine has ended.
  void conclude(Result& result) const {
    const fs::path& folder = folder_->path;
    std::error_code ignored;
    const auto was_timed = [&](int rank) { return exists(rounds_file_in(folder, rank), ignored); };
    if (!ranks_where(kMaxRanks, was_timed).empty()) {
      result.not_checked.emplace_back(
          "races between the rounds that were timed (each was waited for)");
    } else if (profiles_ && result.exit_code == ExitCode::passed) {
      result.abandon(
          ExitCode::bad_usage,
          "--profile timed nothing; give the engine a round timer with no marker or folder "
          "of its own, and begin its decode rounds on that, or leave --profile out");
    }
    salvage_events(folder);
    if (!event_files_in(folder).empty()) record_ending(folder, folder_->run_id, result);
  }

 private:
  const RunFolder* folder_;
  bool profiles_;
};

class ExecRun {
 public:
  /// The rings are in memory, where a GPU can map files.
  ExecRun(const Options& options, std::vector<std::string> command, fs::path folder, Result& result)
      : options_(&options),
        command_(std::move(command)),
        folder_(std::move(folder)),
        result_(&result),
        gpu_(options.place, result.notes),
        scratch_(::access("/dev/shm", W_OK) == 0 ? "/dev/shm/lockstep-exec-"
                                                 : "/tmp/lockstep-exec-"),
        rings_(scratch_.path() / kRingsName),
        taps_(options, folder_, scratch_.path()) {
    fs::create_directory(rings_);
    ::setenv(kProbeFolderVariable, rings_.c_str(), 1);
    ::setenv(kReadFolderVariable, options.exec.checks ? rings_.c_str() : "", 1);
    gpu_.prepare_nccl(scratch_.path(), result.notes);
  }

  void run() {
    // If this process is killed, the rings are all that is left to judge.
    EngineProcess engine(command_, gpu_.guardian(),
                         [this] { clear_scratch(/*keeps_rings=*/true); });
    Ending ending = watch(engine);
    const bool is_interrupted = was_interrupted() && !ending.deadline;
    if (is_interrupted) taps_.note_interruption();
    engine.stop([this] { taps_.look(); });
    taps_.finish(is_interrupted                    ? EngineEnding::interrupted
                 : ending.error || ending.deadline ? EngineEnding::failed
                                                   : EngineEnding::succeeded);
    // That is how a server ends. A probe alone can't tell whether it was hung.
    const bool is_stopped_server = is_interrupted && (taps_.has_compared() || taps_.error());
    if (is_stopped_server) ending.error.reset();
    read_rings(is_stopped_server ? &RingReader::catch_up : &RingReader::finish);
    try {
      conclude(ending);
    } catch (const Error& error) {
      result_->abandon(error.code(), error.what());
    }
    clear_scratch(result_->exit_code != ExitCode::passed);
  }

  /// For the terminal alone, since the command may hold a prompt or a key.
  [[nodiscard]] std::string advice() const {
    const std::string command = keep_command(shell_command(command_));
    return command.empty() ? "" : "Keep its tensors: " + escape_terminal(command) + '\n';
  }

 private:
  /// Why the engine stopped, unless it succeeded.
  Ending watch(EngineProcess& engine) {
    constexpr Seconds kMoment{0.002};
    for (RingWatch rings;;) {
      const auto status = engine.poll();
      read_rings(&RingReader::catch_up);
      const bool is_busy = taps_.look();
      if (was_interrupted()) return {.error = Error(ExitCode::failed, "interrupted")};
      if (status == 0) return {};
      if (status)
        return {.error = Error(ExitCode::failed, command_.front() + ' ' + describe_exit(*status))};
      announce(taps_.take_new_findings());
      if (auto deadline = find_hang(rings)) return {.deadline = std::move(deadline)};
      if (!is_busy) std::this_thread::sleep_for(kMoment);
    }
  }

  std::optional<Finding> find_hang(RingWatch& rings) const {
    if (auto hang = taps_.find_hang()) return hang;
    // Only taps can tell an idle engine from a hung one.
    const bool may_wait =
        reader_.rings().empty()
            ? taps_.has_steps() ||
                  (taps_.may_be_idle() && !options_->as_given.contains("--prepare-timeout"))
            : taps_.is_idle() && !options_->as_given.contains("--timeout");
    if (may_wait) rings = {};
    return rings.look(reader_, options_->limits);
  }

  /// A server goes on, so a finding is told and stored at once.
  void announce(const Findings& findings) const {
    if (findings.empty()) return;
    std::string text;
    for (const Finding& finding : findings) text += describe_step_finding(finding);
    Result so_far;
    try {
      taps_.report(so_far);
      so_far.conclude();
      store_verdict(options_->output, folder_, so_far);
    } catch (const Error& error) {
      text += note_line(error.what());
    }
    say(text + advice());
  }

  [[nodiscard]] std::string keep_command(const std::string& command) const {
    const std::vector<std::string> arguments = taps_.arguments_to_keep();
    return arguments.empty() ? "" : shell_command(own_command(arguments)) + " -- " + command;
  }

  /// Rings that make no sense must not cost the engine its run, or the other rings their findings.
  void read_rings(void (RingReader::*judge)()) {
    try {
      for (const fs::path& file : ring_files_in(rings_)) reader_.open(file);
      if (options_->exec.checks) (reader_.*judge)();
      reader_.make_room();
    } catch (const UsageError& error) {
      if (!bad_rings_) bad_rings_ = error;
    }
    if (has_bundle_ || !reader_.has_finding()) return;
    // The rounds around a finding are soon overwritten.
    Result so_far;
    copy_probe_report(reader_.report(), so_far);
    bundle_rings(ring_files_in(rings_), folder_, so_far);
    result_->replay = so_far.replay;
    std::ranges::copy(so_far.notes, std::back_inserter(result_->notes));
    has_bundle_ = true;
  }

  /// Throws whatever keeps a run without findings from passing.
  void conclude(const Ending& ending) {
    const ProbeReport report = reader_.report();
    const bool has_probes = !report.contexts.empty();
    if (!reader_.rings().empty()) result_->ranks = reader_.ranks();
    result_->gpus = gpu_.gpus(result_->ranks);
    result_->mps = gpu_.has_mps();
    if (has_probes) copy_probe_report(report, *result_);
    taps_.report(*result_);
    if (result_->replay.empty()) result_->replay = keep_command("COMMAND");
    result_->mark_run(Check::deadline);
    const bool checks = options_->exec.checks;
    for (const CheckInfo& info : kUsualChecks)
      result_->mark_skipped(info.check, checks ? "exec saw no probe" : "--no-checks");
    if (ending.deadline) result_->findings.push_back(*ending.deadline);
    if (!result_->findings.empty()) {
      if (const auto error = taps_.error()) result_->notes.emplace_back(error->what());
      if (ending.error) result_->notes.push_back(ending.error->what() + taps_.last_places());
      return result_->conclude();
    }
    if (ending.error) throw Error(ending.error->code(), ending.error->what() + taps_.last_places());
    if (const auto error = bad_rings_ ? bad_rings_ : taps_.error()) throw Error(*error);
    if (options_->as_given.contains("--ranks") && result_->ranks != options_->place.ranks) {
      const bool is_tapped = reader_.rings().empty();
      throw UsageError(
          fmt::format("--ranks is {}, but the engine's {} {}; start it with that many{}",
                      options_->place.ranks, is_tapped ? "group has" : "probes were made for",
                      counted(result_->ranks, "rank"), is_tapped ? "" : ", and tell each probe"));
    }

    enforce_requirements(*options_, *result_);
    if (!checks)
      return result_->leave_unchecked("the command succeeded, and --no-checks left it unchecked");
    if (has_probes) {
      refuse_unchecked(report);
    } else if (!taps_.has_compared()) {
      const std::string why = taps_.why_nothing_compared();
      throw UsageError(
          fmt::format("the command succeeded, but nothing was checked: {}. For MPS and the "
                      "watchdog alone, add --no-checks",
                      why.empty() ? kNoProbe : why));
    }
    result_->conclude();
  }

  void clear_scratch(bool keeps_rings) {
    std::error_code error;
    if (keeps_rings && !fs::is_empty(rings_, error) && !error) {
      const fs::path kept = folder_ / kRingsName;
      fs::copy(rings_, kept, fs::copy_options::recursive | fs::copy_options::overwrite_existing,
               error);
      result_->notes.push_back(error ? "the rings could not be kept: " + error.message()
                                     : "the rings are kept in " + kept.string());
    }
    fs::remove_all(scratch_.path(), error);
  }

  const Options* options_;
  std::vector<std::string> command_;
  fs::path folder_;
  Result* result_;
  SharedGpu gpu_;
  TemporaryFolder scratch_;
  fs::path rings_;
  TapRun taps_;
  RingReader reader_;
  std::optional<Error> bad_rings_;
  bool has_bundle_ = false;
};

}  // namespace

ExitCode run_exec(const std::vector<std::string>& command, const Options& options) {
  note_interruptions();
  std::string advice;
  const BareCommand exec = [&](const RunFolder& folder, Result& result) {
    const EngineRecording recording(options.recording, folder);
    ExecRun run(options, command, folder.path, result);
    run.run();
    advice = run.advice();
    recording.conclude(result);
  };
  const ExitCode code = run_bare_command(options.output, options.place.ranks, exec);
  say(advice);
  return code;
}

}  // namespace lockstep
