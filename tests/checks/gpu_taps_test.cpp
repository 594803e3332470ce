// The GPU's taps, beside the host's.

#include <gtest/gtest.h>

#include "base/cuda_device.hpp"
#include "base/hash.hpp"
#include "rig/rounds/feed_job.hpp"
#include "tests/support/gpu.hpp"
#include "tests/support/taps.hpp"

namespace lockstep::test {
namespace {

class GpuTaps : public NeedsGpu {};

void expect_same_tap(const Tap& actual, const Tap& expected) {
  EXPECT_TRUE(actual.equals(expected));
  EXPECT_EQ(actual.digest.nans, expected.digest.nans);
  EXPECT_EQ(actual.digest.plus_infinities, expected.digest.plus_infinities);
  EXPECT_EQ(actual.digest.minus_infinities, expected.digest.minus_infinities);
  EXPECT_EQ(actual.kept, expected.kept);
}

cudaError_t count_edges(cudaGraph_t graph, std::size_t& edges) {
#if CUDART_VERSION < 13000
  return cudaGraphGetEdges_v2(graph, nullptr, nullptr, nullptr, &edges);
#else
  return cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges);
#endif
}

TEST_F(GpuTaps, GiveTheHostsDigestsAtEverySizeAndAddress) {
  CudaDevice device(0);
  std::vector<std::uint16_t> halves(std::size_t{3} << 20);
  for (std::size_t at = 0; at < halves.size(); ++at) halves[at] = mix64(at);
  const DeviceArray on_gpu(device, halves);
  TapLine host;
  TapLine gpu(0);
  for (const std::size_t count : {0, 1, 5, 4096, 32'769, 3'000'001}) {
    for (const std::size_t first : {0, 1}) {
      SCOPED_TRACE(testing::Message() << count << " from " << first);
      const std::uint64_t flags = TapRequest::kPadded | (count < 100'000 ? TapRequest::kKept : 0);
      const std::uint64_t live = count - count / 3 + 1;
      const TapRequest own = TapLine::request(&halves[first], DType::bf16, count, flags);
      expect_same_tap(
          gpu.tap(TapLine::request(on_gpu.data() + first, DType::bf16, count, flags), live),
          host.tap(own, live));
      expect_same_tap(
          gpu.tap(TapLine::request(&halves[first], DType::bf16, count, TapRequest::kOnHost)),
          host.tap(TapLine::request(&halves[first], DType::bf16, count)));
    }
  }
}

TEST_F(GpuTaps, LoseNoReplayOfAGraphThatOutrunsItsReader) {
  CudaDevice device(0);
  const DeviceArray values(device, std::vector<float>(1 << 16, 1.5F));
  TapLine line(0);
  const TapRequest tensor = TapLine::request(values.data(), DType::f32, values.size());
  const Tap expected = line.tap(tensor);

  constexpr int kStepsOfGraph = 100;
  constexpr int kReplays = 100;  // Their entries fill the ring one and a half times.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  LOCKSTEP_CUDA(cudaStreamBeginCapture(cuda_stream(device), cudaStreamCaptureModeGlobal));
  for (int step = 0; step < kStepsOfGraph; ++step) line.write_step({tensor}, 0, device.stream());
  LOCKSTEP_CUDA(cudaStreamEndCapture(cuda_stream(device), &graph));
  LOCKSTEP_CUDA(cudaGraphInstantiate(&replay, graph));
  const std::jthread reader([&] {
    std::this_thread::sleep_for(Seconds(1));
    for (int step = 0; step < kReplays * kStepsOfGraph; ++step)
      ASSERT_TRUE(line.read_step().at(0).equals(expected));
  });
  for (int count = 0; count < kReplays; ++count)
    LOCKSTEP_CUDA(cudaGraphLaunch(replay, cuda_stream(device)));
  device.drain();
  LOCKSTEP_CUDA(cudaGraphExecDestroy(replay));
  LOCKSTEP_CUDA(cudaGraphDestroy(graph));
}

// The engine's next kernel starts before a tap has ended, and here it overwrites the tensor.
TEST_F(GpuTaps, ReadTheirTensorBeforeAGraphsNextKernelOverwritesIt) {
  CudaDevice device(0);
  const Feeder feeder = gpu_feeder();
  const DeviceArray<std::uint64_t> round(device, 1);
  TapLine line(0);
  for (const std::size_t count : {100, 1 << 14, 1 << 17, 1 << 21}) {
    const DeviceArray<float> values(device, count);
    const TapRequest tensor = TapLine::request(values.data(), DType::f32, count);
    const auto fill = [&](std::uint64_t key) {
      feeder.add_noise(device, {values.data(), DType::f32, sizeof(float), count, key, round.data(),
                                0, 1, count, count});
    };
    constexpr int kTaps = 20;
    std::vector<Tap> expected;
    for (int key = 0; key < kTaps; ++key) {
      fill(key);
      device.drain();
      expected.push_back(line.tap(tensor));
    }

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    LOCKSTEP_CUDA(cudaStreamBeginCapture(cuda_stream(device), cudaStreamCaptureModeGlobal));
    line.write_step_by(device.stream(), [&](const auto& tap) {
      for (int key = 0; key < kTaps; ++key) {
        fill(key);
        tap(tensor);
      }
    });
    LOCKSTEP_CUDA(cudaStreamEndCapture(cuda_stream(device), &graph));
    std::size_t nodes = 0;
    std::size_t edges = 0;
    LOCKSTEP_CUDA(cudaGraphGetNodes(graph, nullptr, &nodes));
    LOCKSTEP_CUDA(count_edges(graph, edges));
    // Each tap that overlaps has a second edge, to the next one.
    EXPECT_EQ(edges,
              nodes - 1 + (device.attribute(cudaDevAttrComputeCapabilityMajor) >= 9 ? kTaps : 0));
    LOCKSTEP_CUDA(cudaGraphInstantiate(&replay, graph));
    for (int replays = 0; replays < 200 && !HasFailure(); ++replays) {
      LOCKSTEP_CUDA(cudaGraphLaunch(replay, cuda_stream(device)));
      const std::vector<Tap> actual = line.read_step();
      for (int key = 0; key < kTaps; ++key) expect_same_tap(actual.at(key), expected[key]);
    }
    device.drain();
    LOCKSTEP_CUDA(cudaGraphExecDestroy(replay));
    LOCKSTEP_CUDA(cudaGraphDestroy(graph));
  }
}

}  // namespace
}  // namespace lockstep::test
