#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace lockstep {

/// The cores that this process may run on.
int usable_cores();

/// Threads that sleep between jobs. Starting them for each would take longer than many a job does.
class ThreadPool {
 public:
  using Task = std::function<void(std::size_t)>;

  /// The caller of a job is one of them.
  explicit ThreadPool(int threads);

  /// Runs task(0) to task(count - 1), and then rethrows the first exception, if there was one.
  void for_each_index(std::size_t count, const Task& task);

 private:
  void serve(const std::stop_token& stop);
  /// Takes indices until there are none. The lock is held before and after.
  void work(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::condition_variable is_idle_;
  const Task* task_ = nullptr;
  std::size_t count_ = 0;
  std::atomic<std::size_t> next_ = 0;
  int working_ = 0;
  std::exception_ptr failure_;
  std::vector<std::jthread> helpers_;  ///< Last, so that they end first.
};

/// One job, on up to so many threads that are started for it.
void for_each_index(std::size_t count, int threads, const ThreadPool::Task& task);

}  // namespace lockstep
