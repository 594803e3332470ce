#pragma once

#include <cstdint>
#include <optional>

#include "checks/finding.hpp"
#include "checks/live/ring_folder.hpp"
#include "launch/supervisor/watchdog.hpp"

namespace lockstep {

/// The watchdog of an engine, whose only signs of life are its probes' rings.
class RingWatch {
 public:
  explicit RingWatch(const TimeLimits& limits) : limits_(limits) {}

  /// A `deadline` finding if nothing has happened in them for too long.
  [[nodiscard]] std::optional<Finding> look(const RingReader& reader);

 private:
  TimeLimits limits_;
  std::int64_t rounds_ = 0;
  std::int64_t other_signs_ = 0;
  bool in_rounds_ = false;
  Clock::time_point last_sign_ = Clock::now();
};

}  // namespace lockstep
