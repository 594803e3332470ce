#include "launch/session.hpp"

#include "launch/embedding.hpp"
#include "launch/mps/private_mps.hpp"
#include "launch/recording.hpp"
#include "lockstep/events.hpp"
#include "rig/agreement.hpp"
#include "rig/placement.hpp"

namespace lockstep {
namespace {

std::array<GpuCensus, 2> share_census(const Pair& pair, const GpuCensus& own) {
  std::array<GpuCensus, 2> by_rank{own, own};
  by_rank.at(pair.peer()) = GpuCensus::from_text(pair.swap_text(own.to_text()));
  return by_rank;
}

void provide_mps(const Pair& pair, const RunOptions& options, const Placement& placement,
                 SupervisorLine& supervisor, Result& result) {
  if (options.mps == MpsUse::off ||
      (options.mps == MpsUse::automatic && !shares_gpu(placement.gpus))) {
    return;
  }
  const PrivateMps mps = start_private_mps(pair, placement.gpus);
  supervisor.await_removal(mps.folder);
  if (!mps.failure.empty()) result.notes.push_back(mps.complaint(options.mps));
}

std::unique_ptr<Backend> start_backend(const Pair& pair, const RunOptions& options,
                                       const GpuCensus& census, const Claims& drafter,
                                       SupervisorLine& supervisor, Result& result) {
  const events::Phase phase("set-up", "run");
  const auto by_rank = share_census(pair, census);
  const Placement placement = place_ranks(options, by_rank, drafter);
  result.backend = name_of(placement.backend);
  result.gpus = placement.gpus;
  result.why_host = placement.why_host;
  supervisor.report(result);
  if (placement.backend == BackendKind::host) return make_host_backend(pair, options.patience());

  if (!by_rank[0].under_mps || !by_rank[1].under_mps) {
    provide_mps(pair, options, placement, supervisor, result);
  }
  auto backend = make_cuda_backend(
      pair, {placement.gpus.at(pair.rank()).uuid, shares_gpu(placement.gpus), options.clusters});
  result.mps = pair.both(backend->runs_under_mps());
  result.clusters = pair.both(backend->uses_clusters());
  return backend;
}

Claims claims_of_drafter(const RunOptions& options, Pulse& pulse) {
  if (options.drafter.empty()) return {};
  pulse.enter(Phase::prepare);
  Claims claims = Plugin::claims_of(plugin_request(options));
  pulse.enter(Phase::start_up);
  return claims;
}

}  // namespace

Result run_session(const Job& job, const RunOptions& options, SupervisorLine& supervisor,
                   const Command& command, Cases cases) {
  Result result;
  if (options.mps == MpsUse::off) avoid_mps();
  const std::int64_t began = unix_nanoseconds();
  const Claims drafter = claims_of_drafter(options, supervisor.pulse());
  const std::int64_t described = unix_nanoseconds();
  result.drafter = drafter;
  const GpuCensus census = may_use_gpu(options, drafter) ? take_gpu_census() : GpuCensus{};
  supervisor.pulse().beat();
  const Matrix matrix =
      cases == Cases::from_options ? make_matrix(options, drafter) : Matrix{.drafter = drafter};
  const Terms terms = terms_of(options, matrix);
  supervisor.await_peer();
  {
    // These two outlive the pair, since MPI's own end can hang.
    std::optional<RankRecording> recording;
    std::optional<events::Phase> teardown;
    const Pair pair(supervisor.pulse());
    for (const std::string& file : mpi_segment_files()) supervisor.remove_afterwards(file);
    recording.emplace(pair, options, supervisor);
    events::emit_span("start-up", "run", began, unix_nanoseconds());
    if (!options.drafter.empty()) events::emit_span("describe", "run", began, described);
    result.mark_run(Check::inputs);
    if (auto disagreement = check_agreement(pair, terms)) {
      result.findings.push_back(*disagreement);
    } else {
      const auto backend = start_backend(pair, options, census, drafter, supervisor, result);
      emit_environment(result, pair.rank());
      command({job, options, matrix, pair, *backend, supervisor, result, recording->folder()});
      teardown.emplace("teardown", "run", events::Fields{{"of", "the backend and MPI"}});
    }
    supervisor.pulse().enter(Phase::teardown);
    supervisor.report(result);
  }
  result.conclude();
  return result;
}

}  // namespace lockstep
