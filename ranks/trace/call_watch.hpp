#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "checks/finding.hpp"

namespace lockstep {

/// What a CUDA call does that a round must not.
enum class Disturbance { allocation, release, module_load, synchronisation, blocking_copy, escape };

/// By the name of a function of the runtime or the driver, with or without its version.
std::optional<Disturbance> disturbance_of(std::string_view function);

/// The name as the user wrote it: cuMemAlloc for cuMemAlloc_v2, and the like.
std::string_view plain_function_name(std::string_view function);

/// The `quiet` finding. Without a round, the call was made under capture.
Finding quiet_finding(Disturbance what, std::string_view function, int rank,
                      std::optional<std::int64_t> round);

/// The `quiet` check. It hears the CUDA calls of the thread that uses it, and changes none.
class CallWatch {
 public:
  /// What the drafter is about to do.
  enum class Activity { capture, eager_rounds, graph_rounds };

  CallWatch() = default;
  CallWatch(const CallWatch&) = delete;
  CallWatch& operator=(const CallWatch&) = delete;
  virtual ~CallWatch() = default;

  virtual void begin(Activity activity) = 0;
  /// The calls from now on are this round's; or with none, Lockstep's own. It is one store.
  virtual void enter(std::optional<std::int64_t> round) = 0;
  /// Once the stream has drained: the first call that broke the quiet.
  [[nodiscard]] virtual std::optional<Finding> end() = 0;
};

}  // namespace lockstep
