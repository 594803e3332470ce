#include "launch/commands/commands.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include "base/escape.hpp"
#include "launch/doctor/diagnosis.hpp"
#include "launch/mps/mps.hpp"
#include "launch/processes/process.hpp"
#include "launch/verdict/verdict.hpp"
#include "rig/check/check_run.hpp"
#include "rig/results/text.hpp"

namespace lockstep {
namespace {

constexpr Seconds kDoctorsTimeout{15};

/// The checks that have a say in the verdict.
struct DoctorsChecks {
  CheckOutcome plain;  ///< With no option: what `lockstep check` does.
  CheckOutcome host_peer;
  CheckOutcome host_mpi;
  CheckOutcome gpu_peer;
  CheckOutcome gpu_nccl;

  /// The one to recommend. If none has passed, the plain one.
  [[nodiscard]] const CheckOutcome& best() const {
    for (const CheckOutcome* one : {&plain, &gpu_peer, &gpu_nccl, &host_peer, &host_mpi}) {
      if (one->passed()) return *one;
    }
    return plain;
  }
};

class Doctor {
 public:
  explicit Doctor(const CheckOptions& options)
      : options_(&options),
        timeout_(options.as_given.contains("--timeout") ? options.limits.usual : kDoctorsTimeout),
        small_(options.place.ranks, timeout_) {}

  void run() {
    examine_machine();
    try_host();
    try_gpus();
    tell_of_mps();
    tell_of_cupti();
    tell(examine_cores(checks_.best().cores));
    conclude();
  }

 private:
  static void tell(const Diagnosis& diagnosis) {
    throw_if_interrupted();
    say(diagnosis.to_text());
  }

  [[nodiscard]] bool has_gpu() const { return !survey_.census.gpus.empty(); }

  /// Why there is no check on a GPU to learn from.
  [[nodiscard]] std::string why_not_on_gpu() const {
    return has_gpu() ? "no check has passed on a GPU" : "there is no GPU to try it on";
  }

  void examine_machine() {
    tell({"Lockstep", Health::ok, describe_build()});
    const Diagnosis mpi = examine_mpirun(timeout_);
    tell(mpi);
    if (!mpi.is_usable()) small_.give_up("it needs Open MPI's mpirun");
    const Diagnosis memory = examine_shared_memory(options_->place.ranks);
    tell(memory);
    lacks_memory_ = memory.health != Health::ok;
    if (const auto& complaint = small_.complaint()) tell(*complaint);
    survey_ = survey_gpus(timeout_);
    tell(survey_.of_driver);
    tell(survey_.of_gpus);
  }

  CheckOutcome try_link(BackendKind backend, LinkKind link, Settings settings = {}) {
    settings["--backend"] = name_of(backend);
    settings["--link"] = name_of(link);
    return small_.run(settings);
  }

  void tell_of_check(std::string_view topic, const CheckOutcome& outcome, std::string_view how,
                     std::string_view advice = {}) const {
    if (outcome.passed() && outcome.result.ranks == 1)
      return tell({topic, Health::untried, "one rank has no link, and its rounds passed"});
    if (outcome.passed()) {
      return tell({topic, Health::ok,
                   fmt::format("data went both ways {}, and {} rounds passed", how,
                               outcome.result.rounds_checked())});
    }
    if (outcome.health == Health::untried) return tell({topic, Health::untried, outcome.failure});
    // Run bare, a check keeps Open MPI quiet.
    tell({topic, Health::failed, outcome.failure,
          fmt::format("{}{}`mpirun -np {} {}` shows more, and doctor's --timeout gives a slow "
                      "machine longer",
                      lacks_memory_ ? "first see to the shared memory; " : "", advice,
                      options_->place.ranks, outcome.command())});
  }

  void try_host() {
    if (has_gpu() || survey_.hangs) {
      checks_.host_peer = try_link(BackendKind::host, LinkKind::peer);
    } else {
      checks_.host_peer = checks_.plain = small_.run({});
    }
    tell_of_check("host, peer link", checks_.host_peer, "through shared memory");
    checks_.host_mpi = try_link(BackendKind::host, LinkKind::mpi);
    tell_of_check("host, mpi link", checks_.host_mpi, "in MPI's messages");
  }

  /// A plain check or, if that fails, one that passes by doing without MPS or CUPTI.
  CheckOutcome find_way_onto_gpu() {
    checks_.plain = small_.run({});
    const Findings& findings = checks_.plain.result.findings;
    const bool is_the_link = !findings.empty() && findings.front().check == Check::link;
    if (checks_.plain.passed() || is_the_link || !checks_.host_mpi.passed()) return checks_.plain;
    for (const Settings& without : {Settings{{"--mps", "off"}}, Settings{{"--no-cupti", ""}}}) {
      CheckOutcome outcome = small_.run(without);
      if (outcome.passed_on(BackendKind::cuda)) return outcome;
    }
    return checks_.plain;
  }

  void try_gpus() {
    Diagnosis nccl = look_for_nccl(timeout_);
    const bool has_nccl = nccl.health == Health::untried;
    if (!has_gpu()) {
      tell({"GPU peer access", Health::untried, why_not_on_gpu()});
      if (has_nccl) nccl.text += "; " + why_not_on_gpu();
      return tell(nccl);
    }
    small_.allow_for_compiling();
    const CheckOutcome first = find_way_onto_gpu();
    const bool went_elsewhere =
        first.passed() && !first.passed_on(BackendKind::cuda, LinkKind::peer);
    checks_.gpu_peer =
        went_elsewhere ? try_link(BackendKind::cuda, LinkKind::peer, first.settings) : first;
    const std::vector<Gpu>& gpus = checks_.gpu_peer.result.gpus;
    const bool has_two = count_distinct(gpus) > 1;
    tell_of_check(
        "GPU peer access", checks_.gpu_peer,
        has_two && gpus.size() > 2 ? fmt::format("among {} GPUs", count_distinct(gpus))
        : has_two ? fmt::format("between {:.12} and {:.12}", gpus[0].uuid, gpus[1].uuid)
                  : "by CUDA IPC within one GPU",
        has_two ? "name GPUs that `nvidia-smi topo -p2p w` allows in CUDA_VISIBLE_DEVICES, or "
                  "use --link nccl; where PCIe ACS or an IOMMU drops peers' writes, an "
                  "engine needs NCCL_P2P_DISABLE=1; "
                : "try --link nccl; ");

    if (!has_nccl) return tell(nccl);
    checks_.gpu_nccl = first.passed_on(BackendKind::cuda, LinkKind::nccl)
                           ? first
                           : try_link(BackendKind::cuda, LinkKind::nccl, first.settings);
    tell_of_check("NCCL", checks_.gpu_nccl,
                  "through NCCL " + nccl.text.substr(0, nccl.text.find(' ')),
                  "with NCCL_DEBUG=WARN, ");
  }

  /// If a plain check failed and this option made it pass.
  [[nodiscard]] std::optional<Diagnosis> blame(std::string_view topic, std::string_view option,
                                               std::string_view mend) const {
    if (!checks_.best().settings.contains(option)) return std::nullopt;
    return Diagnosis{topic, Health::failed,
                     "a check passed without it, and with it: " + checks_.plain.failure,
                     std::string(mend)};
  }

  void tell_of_mps() const {
    const bool has_control = !program_in_path(kMpsControl).empty();
    const std::string control =
        fmt::format("{} is {}in PATH", kMpsControl, has_control ? "" : "not ");
    const std::string mend =
        has_control
            ? "see that TMPDIR is writable and that no other daemon has the GPU, or use --mps off"
            : fmt::format(
                  "put the driver's {} in PATH (nvidia-compute-utils; in a container, the "
                  "capability `compute`); without it a shared GPU is right, but slow",
                  kMpsControl);
    if (const auto blamed = blame("MPS", "--mps", mend)) return tell(*blamed);
    const CheckOutcome& best = checks_.best();
    if (!best.passed_on(BackendKind::cuda)) {
      if (!has_control) return tell({"MPS", Health::missing, control, mend});
      return tell({"MPS", Health::untried, control + "; " + why_not_on_gpu()});
    }
    if (best.result.mps) {
      return tell({"MPS", Health::ok,
                   survey_.census.under_mps
                       ? "the ranks attached to a daemon that was running already"
                       : "the ranks attached to a private daemon"});
    }
    if (!shares_gpu(best.result.gpus))
      return tell({"MPS", Health::untried, "ranks that have a GPU each do not need it"});
    std::string why = "CUDA did not attach to the daemon";
    for (const std::string& note : best.result.notes) {
      if (note.starts_with("no MPS daemon")) why = note;
    }
    tell({"MPS", has_control ? Health::failed : Health::missing, why, mend});
  }

  void tell_of_cupti() const {
    constexpr std::string_view kMend =
        "run outside a profiler, with this toolkit's CUPTI in LOCKSTEP_CUPTI; or use --no-cupti";
    if (const auto blamed = blame("CUPTI", "--no-cupti", kMend)) return tell(*blamed);
    const CheckOutcome& best = checks_.best();
    const auto why_deaf = best.result.why_skipped(Check::quiet);
    const bool was_on_gpu = best.passed_on(BackendKind::cuda);
    if (was_on_gpu && !why_deaf)
      return tell({"CUPTI", Health::ok, "it watched the ranks' CUDA calls, for `quiet`"});
    Diagnosis cupti = look_for_cupti(timeout_);
    if (cupti.health != Health::untried) return tell(cupti);
    if (was_on_gpu)
      return tell({"CUPTI", Health::failed, why_deaf.value_or(""), std::string(kMend)});
    cupti.text += "; " + why_not_on_gpu();
    tell(cupti);
  }

  void conclude() const {
    const CheckOutcome& best = checks_.best();
    if (!best.passed()) throw MachineError("no check can run on this machine; see the mends above");
    say(fmt::format("\n{}`{}` would use: {}\n",
                    checks_.plain.passed() ? "" : "A plain `lockstep check` would fail here.\n",
                    best.command(), describe_setting(best.result)));
    Result offered = best.result;
    if (offered.gpus.empty())
      offered.why_host = has_gpu() ? why_not_on_gpu() : survey_.census.why_none;
    enforce_requirements(*options_, offered);
  }

  const CheckOptions* options_;
  Seconds timeout_;
  SmallChecks small_;
  GpuSurvey survey_;
  DoctorsChecks checks_;
  bool lacks_memory_ = false;
};

}  // namespace

ExitCode run_doctor(const CheckOptions& options) {
  note_interruptions();
  const rlimit no_core_files{};  // A library that crashes must leave nothing either.
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  Doctor(options).run();
  return ExitCode::passed;
}

std::string Diagnosis::to_text() const {
  constexpr std::array<std::string_view, 5> kNames{"ok", "warning", "missing", "FAILED", "untried"};
  constexpr std::size_t kLongestText = 400;
  std::string words = text.substr(0, text.find_last_not_of(" \n:") + 1);
  std::ranges::replace(words, '\n', ' ');
  std::string lines = fmt::format("{:<9}{:<17}{}\n", kNames.at(static_cast<std::size_t>(health)),
                                  topic, escape_terminal(clipped(words, kLongestText)));
  if (!mend.empty()) lines += fmt::format("{:<26}mend: {}\n", "", escape_terminal(mend));
  return lines;
}

}  // namespace lockstep
