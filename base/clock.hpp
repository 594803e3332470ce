#pragma once

#include <chrono>
#include <thread>

namespace lockstep {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Seconds since(Clock::time_point start) { return Clock::now() - start; }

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
