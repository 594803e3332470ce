#include "base/clock.hpp"

#include <condition_variable>
#include <mutex>

namespace lockstep {

bool sleep_unless_stopped(const std::stop_token& stop, Seconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace lockstep
