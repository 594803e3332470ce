#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

/// A user's command and all that it starts, with this process's streams and environment.
class EngineProcess {
 public:
  /// `bystander` is a child of ours that is not the engine's. Throws UsageError if the command
  /// can't be started.
  EngineProcess(std::vector<std::string> command, pid_t bystander);
  EngineProcess(const EngineProcess&) = delete;
  EngineProcess& operator=(const EngineProcess&) = delete;
  ~EngineProcess() { stop(); }

  /// The command's status, as from waitpid, once it has ended.
  std::optional<int> poll();
  /// Ends whatever is left of it: its kernels first, where MPS can do that.
  void stop();

 private:
  [[nodiscard]] std::vector<pid_t> processes() const;

  pid_t bystander_;
  pid_t command_ = 0;
  std::optional<int> status_;
};

}  // namespace lockstep
