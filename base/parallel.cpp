#include "base/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

namespace lockstep {

int usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

ThreadPool::ThreadPool(int threads) {
  for (int helper = 1; helper < threads; ++helper) {
    helpers_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
  }
}

void ThreadPool::for_each_index(std::size_t count, const Task& task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  count_ = count;
  next_ = 0;
  if (count > 1) has_job_.notify_all();
  work(lock);
  is_idle_.wait(lock, [this] { return working_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_job_.wait(lock, stop, [this] { return next_ < count_; })) work(lock);
}

void ThreadPool::work(std::unique_lock<std::mutex>& lock) {
  ++working_;
  lock.unlock();
  std::exception_ptr failure;
  try {
    for (std::size_t index = next_++; index < count_; index = next_++) (*task_)(index);
  } catch (...) {
    failure = std::current_exception();
    next_ = count_;
  }
  lock.lock();
  if (!failure_) failure_ = failure;
  if (--working_ == 0) is_idle_.notify_one();
}

void for_each_index(std::size_t count, int threads, const ThreadPool::Task& task) {
  ThreadPool(static_cast<int>(std::min<std::size_t>(threads, count))).for_each_index(count, task);
}

}  // namespace lockstep
