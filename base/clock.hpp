#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

namespace lockstep {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Seconds since(Clock::time_point start) { return Clock::now() - start; }

/// The clock of events.
inline std::int64_t unix_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// For a thread that works now and then. False, at once, when it is to stop.
bool sleep_unless_stopped(const std::stop_token& stop, Seconds time);

/// Paces a polling loop: it offers the core at first, and sleeps once the wait is long. Both
/// ranks, and NCCL's proxy thread, may have to share one core with the poller.
class Backoff {
 public:
  void pause() const {
    using std::chrono::microseconds;
    if (waited() < microseconds(500)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(microseconds(50));
    }
  }

  [[nodiscard]] Seconds waited() const { return since(start_); }

 private:
  Clock::time_point start_ = Clock::now();
};

/// Polls until `done()`; false if `limit` passed first.
template <class Done>
bool wait_until(const Done& done, Seconds limit) {
  for (const Backoff backoff; !done(); backoff.pause()) {
    if (backoff.waited() > limit) return false;
  }
  return true;
}

}  // namespace lockstep
