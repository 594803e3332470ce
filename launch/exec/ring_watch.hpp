#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>

#include "checks/finding.hpp"
#include "checks/live/ring_image.hpp"
#include "launch/supervisor/watchdog.hpp"

namespace lockstep {

/// The watchdog of an engine, whose only signs of life are its probes' ring files.
class RingWatch {
 public:
  RingWatch(std::filesystem::path folder, const TimeLimits& limits);

  /// Looks at the folder. A `deadline` finding if nothing has happened for too long.
  [[nodiscard]] std::optional<Finding> look();

  [[nodiscard]] const std::map<std::filesystem::path, RingImage>& rings() const { return rings_; }

 private:
  [[nodiscard]] Finding missed(Seconds limit, bool in_rounds) const;

  std::filesystem::path folder_;
  TimeLimits limits_;
  std::map<std::filesystem::path, RingImage> rings_;
  std::uint64_t rounds_ = 0;
  std::uint64_t other_signs_ = 0;
  bool in_rounds_ = false;
  Clock::time_point last_sign_ = Clock::now();
};

}  // namespace lockstep
