#include <gtest/gtest.h>

#include <atomic>
#include <utility>

#include "ranks/trace/call_watch.hpp"
#include "ranks/trace/kernel_trace.hpp"

namespace lockstep::test {
namespace {

/// It holds records back as CUPTI does: `complete` ones come when asked for, and `buffered` ones
/// only with a flush.
struct ScriptedKernels final : KernelSource {
  [[nodiscard]] std::int64_t now() const override { return time; }
  Delivery collect(Flush flush) override {
    const std::scoped_lock lock(mutex);
    ++(flush == Flush::allowed ? flushes : polls);
    if (flush == Flush::allowed)
      complete.records.insert(complete.records.end(), buffered.begin(), buffered.end());
    return std::exchange(complete, {});
  }

  std::mutex mutex;
  std::atomic<std::int64_t> time = 0;
  Delivery complete;
  std::vector<KernelRecord> buffered;
  int flushes = 0;
  int polls = 0;
};

struct Windows {
  explicit Windows(Seconds poll_every = Seconds(1000))
      : trace(std::unique_ptr<KernelSource>(source), poll_every) {}

  void window(std::int64_t begin, std::int64_t end) {
    source->time = begin;
    trace.open({});
    source->time = end;
    trace.close();
  }

  void deliver(std::initializer_list<std::int64_t> starts) const {
    const std::scoped_lock lock(source->mutex);
    for (const std::int64_t start : starts)
      source->complete.records.push_back({"k", start, start + 1});
  }

  /// Such as "11 12|31|".
  std::string finalised() {
    std::string text;
    for (const KernelWindow& window : trace.take_finalised()) {
      for (const KernelRecord& kernel : window.kernels)
        text += (&kernel == window.kernels.data() ? "" : " ") + std::to_string(kernel.start);
      text += '|';
    }
    return text;
  }

  ScriptedKernels* source = new ScriptedKernels;
  KernelTrace trace;
};

TEST(KernelWindows, ABoundaryAsksForNothingAndAWindowWaitsUntilARecordHasPassedIt) {
  Windows windows;
  windows.window(10, 20);
  windows.window(30, 40);
  EXPECT_EQ(windows.source->polls + windows.source->flushes, 0);
  windows.deliver({5, 19, 10});
  windows.trace.poll();
  EXPECT_EQ(windows.finalised(), "");
  windows.deliver({31, 20, 15});
  windows.trace.poll();
  EXPECT_EQ(windows.finalised(), "10 15 19|");
  EXPECT_EQ(windows.source->flushes, 0);
}

TEST(KernelWindows, LateAndDroppedRecordsAreCounted) {
  Windows windows;
  windows.window(10, 20);
  windows.deliver({25});
  windows.trace.poll();
  windows.deliver({5, 12, 22});
  windows.source->complete.dropped = 3;
  windows.trace.poll();
  EXPECT_EQ(windows.finalised(), "|");
  EXPECT_EQ(windows.trace.counts().late, 1);
  EXPECT_EQ(windows.trace.counts().dropped, 3);
}

TEST(KernelWindows, AStopFinalisesTheRestOnceAndFlushesOnlyIfAllowed) {
  for (const Flush flush : {Flush::allowed, Flush::forbidden}) {
    const bool flushes = flush == Flush::allowed;
    Windows windows;
    windows.window(10, 20);
    windows.source->time = 30;
    windows.trace.open({});
    windows.deliver({11});
    windows.source->buffered = {{"k", 31, 32}};
    windows.source->time = 40;
    windows.trace.stop(flush);
    windows.window(50, 60);
    windows.trace.stop(Flush::allowed);
    EXPECT_EQ(windows.finalised(), flushes ? "11|31|" : "11||");
    EXPECT_EQ(windows.source->flushes, flushes ? 1 : 0);
    EXPECT_EQ(windows.trace.counts().unfinished, flushes ? 0 : 2);
  }
}

TEST(KernelWindows, TheThreadFinalisesByItself) {
  Windows windows(Seconds(0.001));
  windows.window(10, 20);
  windows.deliver({11, 21});
  ASSERT_TRUE(wait_until([&] { return windows.trace.counts().windows == 1; }, Seconds(60)));
  EXPECT_EQ(windows.finalised(), "11|");
}

TEST(Quiet, KnowsCallsByTheirNamesInAnyVersion) {
  using enum Disturbance;
  const std::vector<std::pair<const char*, std::optional<Disturbance>>> calls{
      {"cudaMalloc_v3020", allocation},
      {"cudaMallocAsync_ptsz_v11020", allocation},
      {"cuMemHostAlloc", allocation},
      {"cuMemFree_v2", release},
      {"cuModuleLoadData", module_load},
      {"cudaLibraryLoadData_v12060", module_load},
      {"cudaDeviceSynchronize_v3020", synchronisation},
      {"cuStreamSynchronize_ptsz", synchronisation},
      {"cudaMemcpy_ptds_v7000", blocking_copy},
      {"cuMemcpyDtoH_v2", blocking_copy},
      {"cudaMemcpyAsync_v3020", {}},
      {"cuMemcpyDtoDAsync_v2_ptsz", {}},
      {"cudaGraphLaunch_v10000", {}},
      {"cuStreamWaitEvent", {}},
      {"cudaEventQuery_v3020", {}}};
  for (const auto& [name, expected] : calls) EXPECT_EQ(disturbance_of(name), expected) << name;
}

}  // namespace
}  // namespace lockstep::test
