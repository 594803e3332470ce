#pragma once

#include <memory>
#include <optional>

#include "base/clock.hpp"

namespace lockstep {

/// Times work on a stream of a GPU, by CUDA events. Failures are MachineErrors.
class Stopwatch {
 public:
  Stopwatch() = default;
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  virtual ~Stopwatch() = default;

  /// Work that is being captured does not run.
  [[nodiscard]] virtual bool is_capturing(void* stream) const = 0;
  /// Waits for the stream's earlier work, and starts. False if that outlasts the limit.
  [[nodiscard]] virtual bool start(void* stream, Seconds limit) = 0;
  /// Waits for the work since, and returns its milliseconds, unless it outlasts the limit.
  [[nodiscard]] virtual std::optional<double> stop(void* stream, Seconds limit) = 0;
};

/// The calling thread's current device stays as it is.
std::unique_ptr<Stopwatch> make_stopwatch(int ordinal);

}  // namespace lockstep
