#pragma once

#include <cmath>
#include <cstdint>

#include "base/clock.hpp"

namespace lockstep {

/// One thread's unix_nanoseconds(), for less. The system's clock stalls the processor, which is
/// over a third of an event's cost, so for a millisecond after each reading this goes by the
/// processor's own counter. It does so only while that has kept a steady rate.
class QuickClock {
 public:
  std::int64_t now() {
    const auto ahead = static_cast<double>(ticks() - anchor_ticks_) * ns_per_tick_;
    const bool is_near = is_steady_ && ahead >= 0 && ahead < kHorizonNs;
    const std::int64_t time =
        is_near ? anchor_ns_ + static_cast<std::int64_t>(ahead) : read_system();
    // Only the wall clock itself may step back, and not a new reading of it.
    const bool is_just_behind = time < latest_ && static_cast<double>(latest_ - time) < kHorizonNs;
    return latest_ = is_just_behind ? latest_ : time;
  }

 private:
  static constexpr double kHorizonNs = 1e6;

  /// Where there is no such counter, it never has a rate.
  static std::int64_t ticks() {
#ifdef __x86_64__
    return static_cast<std::int64_t>(__builtin_ia32_rdtsc());
#else
    return 0;
#endif
  }

  std::int64_t read_system() {
    constexpr std::int64_t kTicksUndisturbed = 1000;
    constexpr double kSteadyWithin = 5e-4;
    const std::int64_t before = ticks();
    const std::int64_t time = unix_nanoseconds();
    const std::int64_t after = ticks();
    const auto passed = static_cast<double>(time - anchor_ns_);
    if (after <= before || after - before > kTicksUndisturbed || std::abs(passed) < kHorizonNs / 2)
      return time;
    const double rate = passed / static_cast<double>(after - anchor_ticks_);
    is_steady_ = std::abs(rate - ns_per_tick_) < kSteadyWithin * rate;
    ns_per_tick_ = rate;
    anchor_ticks_ = after;
    anchor_ns_ = time;
    return time;
  }

  std::int64_t anchor_ticks_ = 0;
  std::int64_t anchor_ns_ = 0;
  std::int64_t latest_ = 0;
  double ns_per_tick_ = 0;
  bool is_steady_ = false;
};

}  // namespace lockstep
