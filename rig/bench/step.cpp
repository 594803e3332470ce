#include "rig/bench/step.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {

std::span<const StepInfo> all_steps() {
  using enum Runner;
  static const std::vector<int> every{1, 4, 16, 64};
  static const std::vector<StepInfo> steps{
      {"unfused", "Thrust and CUB, or on the host a partial sort; one rank, the whole vocabulary",
       unfused, "cached", every},
      {"fused", "The selector: peer link, graph, cached bias", built_in, "cached", every,
       LinkKind::peer},
      {"nccl", "The same over NCCL", built_in, "cached", {4}, LinkKind::nccl},
      {"mpi", "The same over MPI messages", built_in, "cached", {4}, LinkKind::mpi},
      {"eager", "The same without a graph", built_in, "cached", {4}, {}, Mode::eager},
      {"flat", "Rows of one score", built_in, "flat", {4}},
      {"sorted", "Rows whose scores rise or fall", built_in, "sorted", {4}},
      {"masked", "Rows that are mostly -inf", built_in, "masked", {4}},
      {"model", "Scores with no gap below the best, and some cache misses", built_in, "model", {4}},
      {"uncached", "Every bias is computed", built_in, "uncached", {1, 4}},
      {"drafter", "--drafter", drafter, "cached", every},
      {"against", "--against, in turns with --drafter", against, "cached", every},
      // Last, since CUPTI, which `quiet` needs, may leave every later launch slower.
      {.name = "soak",
       .description = "All of check around the selector, on new inputs, but for the oracle",
       .runner = built_in,
       .workload = "cached",
       .batches = {4},
       .oracle_every = 0},
      {.name = "oracle",
       .description = "The same with the oracle on every round",
       .runner = built_in,
       .workload = "cached",
       .batches = {4},
       .oracle_every = 1},
  };
  return steps;
}

bool StepInfo::runs_on(BackendKind backend) const {
  return backend == BackendKind::cuda ? link != LinkKind::mpi
                                      : link != LinkKind::nccl && mode == Mode::graph;
}

std::vector<const StepInfo*> choose_steps(const BenchOptions& bench, const DrafterOptions& drafter,
                                          BackendKind backend) {
  std::vector<const StepInfo*> steps;
  for (const StepInfo& step : all_steps()) {
    const bool is_named = std::ranges::count(bench.steps, step.name) > 0;
    const bool lacks_drafter = (step.runner == Runner::drafter && drafter.source.empty()) ||
                               (step.runner == Runner::against && bench.against.source.empty());
    if (is_named && lacks_drafter)
      throw UsageError(fmt::format("the step {0} needs --{0}", step.name));
    if (step.is_users() && !lacks_drafter && !is_named && !bench.steps.empty())
      throw UsageError(fmt::format("only the step {0} runs --{0}; add it to --step", step.name));
    if (is_named && !step.runs_on(backend)) {
      throw UsageError(fmt::format("the {} backend has no step {}", name_of(backend), step.name));
    }
    if (is_named || (bench.steps.empty() && !lacks_drafter && step.runs_on(backend)))
      steps.push_back(&step);
  }
  return steps;
}

}  // namespace lockstep
