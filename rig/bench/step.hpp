#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "rig/options.hpp"

namespace lockstep {

/// Whose code a step times.
enum class Runner { unfused, built_in, drafter, against };

/// One rung of the benchmark's ladder.
struct StepInfo {
  std::string_view name;
  std::string_view description;
  Runner runner;
  std::string_view workload;
  std::vector<int> batches;      ///< On a GPU. The host has batch 4.
  std::optional<LinkKind> link;  ///< Empty for the best that there is.
  Mode mode = Mode::graph;
  /// For a step that times all of `check`: its `--oracle-every`.
  std::optional<int> oracle_every;

  [[nodiscard]] bool runs_on(BackendKind backend) const;
  [[nodiscard]] bool is_soak() const { return oracle_every.has_value(); }
  [[nodiscard]] bool is_users() const { return runner >= Runner::drafter; }
};

std::span<const StepInfo> all_steps();

/// Those that the options name, or else all that the backend and the options allow. Throws
/// UsageError for one that they name and don't allow.
std::vector<const StepInfo*> choose_steps(const RunOptions& options, BackendKind backend);

}  // namespace lockstep
