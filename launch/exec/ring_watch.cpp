#include "launch/exec/ring_watch.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/number.hpp"

namespace lockstep {

std::optional<Finding> RingWatch::look(const RingReader& reader) {
  std::array<std::int64_t, 2> finished{};
  std::int64_t other_signs = 0;
  bool any_is_open = false;
  for (const auto& [file, ring] : reader.rings()) {
    finished.at(ring.image.spec().rank) += static_cast<std::int64_t>(ring.image.finished());
    other_signs += ring.image.is_closed() ? 2 : 1;
    any_is_open = any_is_open || !ring.image.is_closed();
  }
  // After a new context the engine may compile and capture, and after the last it shuts down.
  if (std::exchange(other_signs_, other_signs) != other_signs) {
    in_rounds_ = false;
    last_sign_ = Clock::now();
  }
  if (std::exchange(rounds_, finished[0] + finished[1]) != finished[0] + finished[1]) {
    in_rounds_ = any_is_open;
    last_sign_ = Clock::now();
  }
  const Seconds limit = in_rounds_ ? limits_.usual : limits_.prepare;
  if (since(last_sign_) <= limit) return std::nullopt;
  return Finding{
      .check = Check::deadline,
      .message = fmt::format("no progress for {} s ({}): {}", limit.count(),
                             in_rounds_ ? "--timeout" : "--prepare-timeout",
                             reader.rings().empty()
                                 ? "the command has made no probe"
                                 : fmt::format("rank 0 had finished {}, and rank 1 {}",
                                               counted(finished[0], "round"), finished[1]))};
}

}  // namespace lockstep
