#include "launch/exec/exec.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "base/child.hpp"
#include "checks/live/ring_folder.hpp"
#include "launch/console.hpp"
#include "launch/exec/engine.hpp"
#include "launch/exec/ring_watch.hpp"
#include "launch/exec/shared_gpu.hpp"
#include "launch/interruption.hpp"
#include "launch/supervisor/run_folder.hpp"
#include "rig/coverage.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// A new folder in memory, where a GPU can map files, that goes with its owner.
class Scratch {
 public:
  Scratch() {
    std::string name = ::access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
    name += "/lockstep-exec-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw MachineError(with_errno("cannot make " + name));
    path_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// Why the engine stopped, unless it succeeded.
Ending watch_engine(EngineProcess& engine, RingWatch& watch, const std::string& name) {
  constexpr Seconds kMoment{0.02};
  for (;; std::this_thread::sleep_for(kMoment)) {
    const auto status = engine.poll();
    auto deadline = watch.look();
    if (was_interrupted()) return {.error = Error(ExitCode::failed, "interrupted")};
    if (status == 0) return {};
    if (status) return {.error = Error(ExitCode::failed, name + ' ' + describe_exit(*status))};
    if (deadline) return {.deadline = std::move(deadline)};
  }
}

void take_setting(const RingWatch& watch, Result& result) {
  std::array<Whereabouts, 2> by_rank;
  for (const auto& [file, ring] : watch.rings()) {
    const ContextSpec& spec = ring.spec();
    if (!spec.whereabouts.gpu.uuid.empty()) by_rank.at(spec.rank) = spec.whereabouts;
  }
  const bool on_gpus = !by_rank[0].gpu.uuid.empty() && !by_rank[1].gpu.uuid.empty();
  result.backend = name_of(on_gpus ? BackendKind::cuda : BackendKind::host);
  if (on_gpus) result.gpus = {by_rank[0].gpu, by_rank[1].gpu};
  result.mps = by_rank[0].under_mps && by_rank[1].under_mps;
  note_gaps_of_place(result);
}

void take_report(const ProbeReport& report, Result& result) {
  for (const ProbeReport::Context& context : report.contexts) {
    if (context.rounds_checked == 0 && !context.failed) {
      result.cases_skipped.push_back({context.name, "the engine recorded no round of it"});
      continue;
    }
    result.cases.push_back({.name = context.name,
                            .workload = "engine",
                            .rounds = context.rounds_checked,
                            .rounds_checked = context.rounds_checked,
                            .verdict = context.failed ? Verdict::fail : Verdict::pass});
  }
  result.findings = report.findings;
  for (const Check check : report.checks_run) result.mark_run(check);
}

/// False if the engine had no probe and nothing went wrong: that is no pass, and no failure.
bool conclude_exec(const Ending& ending, const RunOptions& options, bool has_rings,
                   Result& result) {
  result.mark_run(Check::deadline);
  for (const CheckInfo& info : kChecks)
    result.mark_skipped(info.check, "the probes have nothing for that");
  if (ending.deadline) result.findings.push_back(*ending.deadline);
  if (ending.error) result.abandon(ending.error->code(), ending.error->what());
  if (result.findings.empty() && ending.error) return true;
  if (result.findings.empty()) enforce_requirements(options, result);
  if (result.findings.empty() && !has_rings) return false;
  result.conclude();
  return true;
}

/// The rings of a run that did not pass are its evidence.
void keep_rings(const fs::path& rings, const fs::path& folder, Result& result) {
  fs::path kept = folder / "rings";
  for (int number = 1; fs::exists(kept); ++number) kept = folder / fmt::format("rings.{}", number);
  std::error_code error;
  fs::copy(rings, kept, error);
  result.notes.push_back(error ? "the rings could not be kept: " + error.message()
                               : "the rings are kept in " + kept.string());
}

/// False if there is no verdict to give.
bool run_engine(const std::vector<std::string>& command, const RunOptions& options,
                const fs::path& folder, Result& result) {
  const Scratch scratch;
  const fs::path rings = scratch.path() / "rings";
  fs::create_directory(rings);
  ::setenv(kProbeFolderVariable, rings.c_str(), 1);
  RingWatch watch(rings, {options.timeout, options.prepare_timeout});
  Ending ending;
  {
    const SharedGpu gpu(options.mps, scratch.path(), result.notes);
    EngineProcess engine(command, gpu.guardian());
    ending = watch_engine(engine, watch, command.front());
  }
  const bool has_rings = !ring_files_in(rings).empty();
  if (has_rings) {
    take_setting(watch, result);
    take_report(judge_ring_folder(rings), result);
  }
  if (!conclude_exec(ending, options, has_rings, result)) return false;
  if (has_rings && result.verdict != Verdict::pass) keep_rings(rings, folder, result);
  return true;
}

}  // namespace

ExitCode run_exec(const std::vector<std::string>& command, const RunOptions& options) {
  note_interruptions();
  const RunFolder folder = open_run_folder(options.out);
  write_junit(options.junit, Result{});
  Result result;
  bool has_verdict = true;
  try {
    has_verdict = run_engine(command, options, folder.path, result);
  } catch (const Error& error) {
    result.abandon(error.code(), error.what());
  }
  if (!has_verdict)
    result.abandon(ExitCode::passed,
                   "the command succeeded, but made no probe, so nothing was checked");

  const Console console(Job{});
  for (const std::string& note : result.notes) console.print(fmt::format("note: {}\n", note));
  write_junit(options.junit, result);
  fs::path file;
  if (options.out.empty() && result.cases.empty() && result.findings.empty()) {
    discard_run_folder(folder.path);
  } else {
    file = write_result(folder.path, result);
  }
  print_ending(console, result, file);
  return result.exit_code;
}

}  // namespace lockstep
