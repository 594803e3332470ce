#pragma once

#include <filesystem>

#include "base/safetensors.hpp"
#include "checks/probe/snapshot.hpp"
#include "rig/workloads/case.hpp"

namespace lockstep {

/// The file of `--save`: `tokens`, `ids`, `q` and `error`, each with a leading axis of rounds.
class SavedOutputs {
 public:
  /// The case has one shape. Throws UsageError if the file can't be written.
  SavedOutputs(const std::filesystem::path& path, const Case& of);

  void add_round(const Snapshot& snapshot);
  /// After the last round.
  void commit() { writer_.commit(); }

 private:
  std::vector<TensorSpec> tensors_;
  SafetensorsWriter writer_;
};

}  // namespace lockstep
