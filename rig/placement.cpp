#include "rig/placement.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {
namespace {

bool names_link(const RunOptions& options, LinkKind kind) {
  return std::ranges::find(options.links, kind) != options.links.end();
}

/// What rules the host out, if anything does.
std::string_view needs_gpu(const RunOptions& options, const Claims& drafter) {
  if (!drafter.runs_on(BackendKind::host)) return "the drafter";
  if (options.backend == BackendKind::cuda) return "--backend cuda";
  if (names_link(options, LinkKind::nccl)) return "--link nccl";
  if (options.fault && options.fault->info().needs_cuda_calls()) return options.fault->info().name;
  return options.mps == MpsUse::on ? "--mps on" : "";
}

/// What rules a GPU out, if anything does.
std::string_view needs_host(const RunOptions& options, const Claims& drafter) {
  if (!drafter.runs_on(BackendKind::cuda)) return "the drafter";
  if (options.backend == BackendKind::host) return "--backend host";
  return names_link(options, LinkKind::mpi) ? "--link mpi" : "";
}

std::vector<Gpu> choose_gpus(const std::array<GpuCensus, 2>& by_rank) {
  for (const Gpu& first : by_rank[0].gpus) {
    for (const Gpu& second : by_rank[1].gpus) {
      if (first.uuid != second.uuid) return {first, second};
    }
  }
  return {by_rank[0].gpus.front(), by_rank[1].gpus.front()};
}

}  // namespace

bool may_use_gpu(const RunOptions& options, const Claims& drafter) {
  if (needs_host(options, drafter).empty()) return true;
  if (needs_gpu(options, drafter).empty()) return false;
  throw UsageError(fmt::format("{} needs a GPU, and {} runs on the host; drop one of them",
                               needs_gpu(options, drafter), needs_host(options, drafter)));
}

Placement place_ranks(const RunOptions& options, const std::array<GpuCensus, 2>& by_rank,
                      const Claims& drafter) {
  if (!may_use_gpu(options, drafter)) return {};
  if (!by_rank[0].gpus.empty() && !by_rank[1].gpus.empty()) {
    return {BackendKind::cuda, choose_gpus(by_rank)};
  }
  const int lacking = by_rank[0].gpus.empty() ? 0 : 1;
  std::string reason = by_rank.at(lacking).why_none;
  if (!by_rank.at(1 - lacking).gpus.empty()) reason += fmt::format(" (on rank {})", lacking);
  if (needs_gpu(options, drafter).empty()) return {.why_host = reason};
  throw MachineError(
      fmt::format("{} needs a GPU, but {}{}", needs_gpu(options, drafter), reason,
                  drafter.runs_on(BackendKind::host) ? "; --backend host runs without one" : ""));
}

}  // namespace lockstep
