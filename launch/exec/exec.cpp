#include "launch/exec/exec.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "base/child.hpp"
#include "base/file.hpp"
#include "launch/commands/bare_run.hpp"
#include "launch/commands/ring_verdict.hpp"
#include "launch/exec/engine.hpp"
#include "launch/exec/engine_recording.hpp"
#include "launch/exec/ring_watch.hpp"
#include "launch/exec/shared_gpu.hpp"
#include "launch/interruption.hpp"
#include "launch/supervisor/run_folder.hpp"
#include "rig/coverage.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

class ExecRun {
 public:
  /// The rings are in memory, where a GPU can map files.
  ExecRun(const RunOptions& options, fs::path folder, Result& result)
      : options_(&options),
        folder_(std::move(folder)),
        result_(&result),
        scratch_(::access("/dev/shm", W_OK) == 0 ? "/dev/shm/lockstep-exec-"
                                                 : "/tmp/lockstep-exec-"),
        rings_(scratch_.path() / kRingsName) {
    fs::create_directory(rings_);
    ::setenv(kProbeFolderVariable, rings_.c_str(), 1);
  }

  void run(const std::vector<std::string>& command) {
    Ending ending;
    {
      const SharedGpu gpu(options_->mps, scratch_.path(), result_->notes);
      EngineProcess engine(command, gpu.guardian());
      ending = watch(engine, command.front());
    }
    read_rings(&RingReader::finish);
    conclude(ending);
    if (result_->verdict != Verdict::pass && !fs::is_empty(rings_)) keep_rings();
  }

 private:
  /// Why the engine stopped, unless it succeeded.
  Ending watch(EngineProcess& engine, const std::string& name) {
    constexpr Seconds kMoment{0.002};
    RingWatch watchdog({options_->timeout, options_->prepare_timeout});
    for (;; std::this_thread::sleep_for(kMoment)) {
      const auto status = engine.poll();
      read_rings(&RingReader::catch_up);
      if (was_interrupted()) return {.error = Error(ExitCode::failed, "interrupted")};
      if (status == 0) return {};
      if (status) return {.error = Error(ExitCode::failed, name + ' ' + describe_exit(*status))};
      if (auto deadline = watchdog.look(reader_)) return {.deadline = std::move(deadline)};
    }
  }

  /// Rings that make no sense must not cost the engine its run, or the other rings their findings.
  void read_rings(void (RingReader::*judge)()) {
    try {
      for (const fs::path& file : ring_files_in(rings_)) reader_.open(file);
      (reader_.*judge)();
    } catch (const UsageError& error) {
      if (!bad_rings_) bad_rings_ = error;
    }
    if (has_bundle_ || !reader_.has_finding()) return;
    // The rounds around a finding are soon overwritten.
    Result so_far;
    take_probe_report(reader_.report(), so_far);
    bundle_rings(ring_files_in(rings_), folder_, so_far);
    result_->replay = so_far.replay;
    std::ranges::copy(so_far.notes, std::back_inserter(result_->notes));
    has_bundle_ = true;
  }

  void conclude(const Ending& ending) {
    const bool has_rings = !reader_.rings().empty();
    if (has_rings) take_probe_report(reader_.report(), *result_);
    result_->mark_run(Check::deadline);
    if (ending.deadline) result_->findings.push_back(*ending.deadline);
    if (!result_->findings.empty()) return result_->conclude();
    if (const auto error = ending.error ? ending.error : bad_rings_)
      return result_->abandon(error->code(), error->what());

    for (const CheckInfo& info : kChecks)
      result_->mark_skipped(info.check, "the command made no probe");
    enforce_requirements(*options_, *result_);
    if (!has_rings) {
      return result_->abandon(ExitCode::passed,
                              "the command succeeded, but made no probe, so nothing was checked");
    }
    if (result_->cases.empty())
      return result_->abandon(ExitCode::failed, "the command's probes recorded no round");
    result_->conclude();
  }

  void keep_rings() {
    std::error_code error;
    fs::copy(rings_, folder_ / kRingsName, error);
    result_->notes.push_back(error ? "the rings could not be kept: " + error.message()
                                   : "the rings are kept in " + (folder_ / kRingsName).string());
  }

  const RunOptions* options_;
  fs::path folder_;
  Result* result_;
  TemporaryFolder scratch_;
  fs::path rings_;
  RingReader reader_;
  std::optional<Error> bad_rings_;
  bool has_bundle_ = false;
};

}  // namespace

ExitCode run_exec(const std::vector<std::string>& command, const RunOptions& options) {
  note_interruptions();
  return run_bare_command(options, [&](const RunFolder& folder, Result& result) {
    const EngineRecording recording(options, folder);
    ExecRun(options, folder.path, result).run(command);
    recording.conclude(result);
  });
}

}  // namespace lockstep
