#include "rig/placement.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {
namespace {

bool names_link(const RunOptions& options, LinkKind kind) {
  return std::ranges::find(options.links, kind) != options.links.end();
}

/// The option that rules the host out, if one does.
std::string_view gpu_option(const RunOptions& options) {
  if (options.backend == BackendKind::cuda) return "--backend cuda";
  if (names_link(options, LinkKind::nccl)) return "--link nccl";
  return options.mps == MpsUse::on ? "--mps on" : "";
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

bool may_use_gpu(const RunOptions& options) {
  const bool host_named = options.backend == BackendKind::host;
  if (!host_named && !names_link(options, LinkKind::mpi)) return true;
  if (gpu_option(options).empty()) return false;
  throw UsageError(fmt::format("{} needs a GPU, and {} runs on the host; drop one of them",
                               gpu_option(options), host_named ? "--backend host" : "--link mpi"));
}

Placement place_ranks(const RunOptions& options, const std::array<GpuCensus, 2>& by_rank) {
  if (!may_use_gpu(options)) return {};
  if (!by_rank[0].gpus.empty() && !by_rank[1].gpus.empty()) {
    return {BackendKind::cuda, choose_gpus(by_rank)};
  }
  const int lacking = by_rank[0].gpus.empty() ? 0 : 1;
  std::string reason = by_rank.at(lacking).why_none;
  if (!by_rank.at(1 - lacking).gpus.empty()) reason += fmt::format(" (on rank {})", lacking);
  if (gpu_option(options).empty()) return {.why_host = reason};
  throw MachineError(fmt::format("{} needs a GPU, but {}; --backend host runs without one",
                                 gpu_option(options), reason));
}

}  // namespace lockstep
