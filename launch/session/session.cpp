#include "launch/session/session.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include "base/events/event_file.hpp"
#include "base/hash.hpp"
#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "base/sha256.hpp"
#include "base/shared_library.hpp"
#include "checks/equal.hpp"
#include "kernels/gpu_code.hpp"
#include "launch/mps/mps.hpp"
#include "launch/options/options.hpp"
#include "launch/processes/process.hpp"
#include "lockstep/events.hpp"
#include "ranks/gpus/gpu_census.hpp"
#include "rig/plan/placement.hpp"
#include "rig/rounds/agreement.hpp"

namespace lockstep {
namespace {

/// Until this has passed, the ranks may disagree on who is in their group.
void require_one_size(const Group& group) {
  const std::vector<std::string> sizes = group.gather_from_job(std::to_string(group.size()));
  const Camps camps(sizes.size(), [&sizes](int rank) { return sizes[rank]; });
  if (camps.agree()) return;
  throw UsageError("the MPI ranks differ in --ranks: " + camps.describe() + "; give all the same");
}

/// The build, the options and the files that they name. Paths may differ between hosts.
Terms terms_of(const CheckOptions& options, const Matrix& matrix) {
  const auto content = [](std::uint64_t value) {
    return fmt::format("fingerprint {:016x}", value);
  };
  Settings given = options.as_given;
  for (const char* name : {"--out", "--junit", "--config"}) given.erase(name);
  if (given.contains("--save")) given["--save"] = "given";
  if (given.contains("--input")) given["--input"] = content(matrix.input_fingerprint);
  for (const char* name : {"--drafter", "--verifier"}) {
    if (given.contains(name)) given[name] = "SHA-256 " + matrix.drafter.sha256;
  }
  if (const std::string text = matrix.recorded ? matrix.recorded->to_text() : ""; !text.empty())
    given["--baseline"] = content(fingerprint(std::as_bytes(std::span(text))));

  Terms terms{{"the build", "SHA-256 " + sha256_of_file(own_binary())}};
  for (const OptionInfo& info : check_options()) {
    const auto found = given.find(info.name);
    terms.emplace_back(info.name, found == given.end() ? "absent" : found->second);
  }
  Claims claims = matrix.drafter;
  claims.source.clear();
  claims.versions.clear();
  terms.emplace_back("what the drafter claims", claims.to_json());
  return terms;
}

/// By MPI rank.
std::vector<GpuCensus> share_census(const Group& group, const GpuCensus& own) {
  const std::vector<std::string> texts = group.gather_from_job(own.to_text());
  std::vector<GpuCensus> by_rank(texts.size());
  std::ranges::transform(texts, by_rank.begin(), GpuCensus::from_text);
  return by_rank;
}

/// A rank's events, while it lives. Nothing is flushed unasked, since no thread may write while a
/// window is in flight.
class RankRecording {
 public:
  RankRecording(int rank, const CheckOptions& options, const RunIdentity& run) : run_id_(run.id) {
    if (!options.recording.events) return;
    constexpr std::size_t kBytesForRound = 256;
    const auto rounds = std::min<std::size_t>(options.rounds.drain_every, 1 << 18);
    const lockstep_events_options recording{.abi_version = LOCKSTEP_ABI_VERSION,
                                            .stage = "rank",
                                            .rank = rank,
                                            .folder = run.folder.c_str(),
                                            .run_id = run_id_.c_str(),
                                            .buffer_bytes = (1 << 20) + rounds * kBytesForRound,
                                            .flush_seconds = -1,
                                            .part_bytes = kEventPartBytes};
    lockstep_events_start(&recording);
  }
  RankRecording(const RankRecording&) = delete;
  RankRecording& operator=(const RankRecording&) = delete;
  ~RankRecording() { lockstep_events_stop(run_id_.c_str()); }

 private:
  std::string run_id_;
};

void emit_environment(const Result& result, int rank) {
  events::emit("environment", "run",
               {{"lockstep", LOCKSTEP_VERSION},
                {"host", host_name()},
                {"system", system_name()},
                {"processor", processor_name()},
                {"cores", usable_cores()},
                {"mpi", mpi_library_name()},
                {"cuda", built_cuda_name()},
                {"gpu", result.gpus.empty() ? "none" : result.gpus.at(rank).name}});
}

/// The slowest between any two of a host's GPUs. Empty if one is not known.
std::string find_interconnect(const Group& group, const std::vector<Gpu>& gpus) {
  std::set<std::string> kinds;
  const std::string& own = gpus.at(group.rank()).uuid;
  for (const Gpu& other : gpus) {
    if (other.uuid != own) kinds.insert(interconnect_between(own, other.uuid));
  }
  if (!group.all(!kinds.contains(""))) return "";
  return group.all(!kinds.contains("PCIe")) ? "NVLink" : "PCIe";
}

std::unique_ptr<Backend> start_backend(const Group& group, const CheckOptions& options,
                                       const GpuCensus& census, const Claims& drafter,
                                       SupervisorLine& supervisor, Result& result) {
  const events::Phase phase("set-up", "run");
  const auto by_rank = share_census(group, census);
  const Placement placement = place_group(options, by_rank, group.index(), drafter);
  result.backend = name_of(placement.backend);
  result.gpus = placement.gpus;
  result.why_host = placement.why_host;
  supervisor.report(result);
  if (placement.backend == BackendKind::host)
    return make_host_backend(group, options.limits.patience());

  group.pulse().enter(Phase::cuda_start);
  if (group.on_one_host() && count_distinct(placement.gpus) > 1)
    result.interconnect = find_interconnect(group, placement.gpus);
  const MpsUse use = options.place.mps;
  if (!group.all(census.under_mps) && wants_mps(use, shares_gpu(placement.gpus))) {
    const PrivateMps mps = start_private_mps(group, placement.gpus);
    supervisor.use_mps_daemon(mps.folder);
    if (!mps.failure.empty()) result.notes.push_back(mps.complaint(use));
  }
  auto backend =
      make_cuda_backend(group, {placement.gpus.at(group.rank()).uuid, options.place.clusters});
  result.mps = group.all(backend->runs_under_mps());
  result.clusters = group.all(backend->copies_in_bulk());
  return backend;
}

Claims claims_of_drafter(const CheckOptions& options, Pulse& pulse) {
  if (options.drafter.source.empty()) return {};
  pulse.enter(Phase::prepare);
  Claims claims = Plugin::claims_of(plugin_request(options.drafter, options.fault));
  pulse.enter(Phase::start_up);
  return claims;
}

}  // namespace

Result run_session(const Job& job, const CheckOptions& of_job, SupervisorLine& supervisor,
                   const Command& command, Cases cases) {
  const int ranks = of_job.place.ranks;
  const Share share = Share::of(of_job, job.rank / ranks, job.size / ranks);
  const CheckOptions options = share.options_from(of_job);
  Result result{.ranks = ranks};
  if (options.place.mps == MpsUse::off) avoid_mps();
  const std::int64_t began = unix_nanoseconds();
  const Claims drafter = claims_of_drafter(options, supervisor.pulse());
  const std::int64_t described = unix_nanoseconds();
  result.drafter = drafter;
  supervisor.pulse().enter(Phase::cuda_start);
  const GpuCensus census = may_use_gpu(options, drafter) ? take_gpu_census() : GpuCensus{};
  supervisor.pulse().enter(Phase::start_up);
  const Matrix matrix = cases == Cases::from_options ? make_check_matrix(options, drafter)
                                                     : Matrix{.drafter = drafter};
  const Terms terms = terms_of(of_job, matrix);
  supervisor.await_all_ranks();
  {
    // These two outlive the group, since MPI's own end can hang.
    std::optional<RankRecording> recording;
    std::optional<events::Phase> teardown;
    const Group group(supervisor.pulse(), ranks);
    supervisor.join(group);
    require_one_size(group);
    recording.emplace(group.rank(), options, supervisor.run);
    events::emit_span("start-up", "run", began, unix_nanoseconds());
    if (!options.drafter.source.empty()) events::emit_span("describe", "run", began, described);
    result.mark_run(Check::inputs);
    if (auto disagreement = check_job_agreement(group, terms)) {
      result.findings.push_back(*disagreement);
    } else {
      const auto backend = start_backend(group, options, census, drafter, supervisor, result);
      emit_environment(result, group.rank());
      command({job, options, matrix, share, group, *backend, supervisor, result,
               supervisor.run.folder});
      teardown.emplace("teardown", "run", events::Fields{{"of", "the backend and MPI"}});
    }
    supervisor.pulse().enter(Phase::teardown);
    supervisor.report(result);
  }
  result.conclude();
  return result;
}

}  // namespace lockstep
