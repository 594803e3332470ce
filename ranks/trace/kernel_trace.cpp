#include "ranks/trace/kernel_trace.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {

KernelTrace::KernelTrace(std::unique_ptr<KernelSource> source, Seconds poll_every)
    : source_(std::move(source)), poller_([this, poll_every](const std::stop_token& stop) {
        while (sleep_unless_stopped(stop, poll_every)) poll();
      }) {}

void KernelTrace::open(WindowLabel label) {
  close();
  const std::scoped_lock lock(mutex_);
  if (has_stopped_) return;
  // Of a few readings, the one that was interrupted least.
  std::int64_t now = 0;
  std::int64_t to_unix = INT64_MAX;
  for (int reading = 0; reading < 3; ++reading) {
    now = source_->now();
    to_unix = std::min(to_unix, unix_nanoseconds() - now);
  }
  pending_.push_back({.label = std::move(label), .begin = now, .to_unix = to_unix});
}

void KernelTrace::close() {
  const std::scoped_lock lock(mutex_);
  if (!pending_.empty()) pending_.back().end = std::min(pending_.back().end, source_->now());
}

void KernelTrace::take(Flush flush) {
  KernelSource::Delivery delivery = source_->collect(flush);
  const std::scoped_lock lock(mutex_);
  if (has_stopped_) return;
  counts_.dropped += delivery.dropped;
  for (KernelRecord& record : delivery.records) place(std::move(record));
  while (!pending_.empty() && pending_.front().end <= latest_start_) finalise_first();
}

void KernelTrace::place(KernelRecord record) {
  const std::int64_t start = record.start;
  latest_start_ = std::max(latest_start_, start);
  const auto window = std::ranges::upper_bound(pending_, start, {}, &KernelWindow::end);
  if (window != pending_.end() && window->begin <= start)
    return window->kernels.push_back(std::move(record));
  // What ran between windows, as a warm-up does, is nobody's.
  const auto past = std::ranges::upper_bound(past_, start, {}, [](auto at) { return at.second; });
  if (past != past_.end() && past->first <= start) ++counts_.late;
}

void KernelTrace::finalise_first() {
  constexpr std::size_t kRemembered = 4096;
  KernelWindow& window = finalised_.emplace_back(std::move(pending_.front()));
  pending_.pop_front();
  std::ranges::stable_sort(window.kernels, {}, &KernelRecord::start);
  ++counts_.windows;
  counts_.kernels += window.kernels.size();
  past_.emplace_back(window.begin, window.end);
  if (past_.size() <= kRemembered) return;
  past_[1].first = past_[0].first;  // The oldest ones count as one.
  past_.pop_front();
}

void KernelTrace::stop(Flush flush) {
  if (!poller_.joinable()) return;
  poller_ = {};
  close();
  take(flush);
  const std::scoped_lock lock(mutex_);
  if (flush == Flush::forbidden) counts_.unfinished = pending_.size();
  while (!pending_.empty()) finalise_first();
  has_stopped_ = true;
}

std::vector<KernelWindow> KernelTrace::take_finalised() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(finalised_, {});
}

KernelTrace::Counts KernelTrace::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace lockstep
