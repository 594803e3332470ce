#pragma once

#include <vector>

#include "checks/taps/step_reader.hpp"
#include "checks/taps/tap_writer.hpp"
#include "tests/support/files.hpp"

namespace lockstep::test {

/// Both ends of one ring.
class TapLine {
 public:
  explicit TapLine(int gpu = -1) : writer_(folder_ / "ring", gpu), reader_(folder_ / "ring", 0) {
    for (const Place& place : kPlaces) reader_.add_place(place);
  }

  /// Of a vector.
  static TapRequest request(const void* data, DType type, std::size_t elements,
                            std::uint64_t flags = 0) {
    return {static_cast<const std::byte*>(data), kTensor, flags,
            static_cast<std::uint64_t>(type),    1,       {elements}};
  }

  void write_step(const std::vector<TapRequest>& tensors, std::uint64_t live_rows = 0,
                  void* stream = nullptr) const {
    writer_.tap(stream, std::vector{TapRequest{nullptr, kBegin}}, live_rows);
    writer_.tap(stream, tensors);
    writer_.tap(stream, std::vector{TapRequest{nullptr, kEnd}});
  }

  /// `write(tap)` enqueues the step's work, and calls `tap(tensor)` where it wants one.
  void write_step_by(void* stream, const auto& write) const {
    const auto tap = [&](const TapRequest& tensor) { writer_.tap(stream, std::vector{tensor}); };
    tap({nullptr, kBegin});
    write(tap);
    tap({nullptr, kEnd});
  }

  /// Waits for it. The marks are left out.
  std::vector<Tap> read_step() {
    while (reader_.steps().empty()) reader_.read();
    const std::vector<Tap>& taps = reader_.steps().front().taps;
    std::vector<Tap> inner(taps.begin() + 1, taps.end() - 1);
    reader_.steps().pop_front();
    return inner;
  }

  Tap tap(const TapRequest& tensor, std::uint64_t live_rows = 0) {
    write_step({tensor}, live_rows);
    return read_step().at(0);
  }

  StepReader& reader() { return reader_; }

 private:
  static constexpr std::uint64_t kBegin = 0;
  static constexpr std::uint64_t kEnd = 1;
  static constexpr std::uint64_t kTensor = 2;

  static inline const std::vector<Place> kPlaces{
      {.role = TapRole::begin}, {.role = TapRole::end}, {.module = "layer"}};

  TempFolder folder_{"/dev/shm"};  ///< A GPU can map only a file that is in memory.
  TapWriter writer_;
  StepReader reader_;
};

}  // namespace lockstep::test
