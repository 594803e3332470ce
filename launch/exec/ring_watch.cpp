#include "launch/exec/ring_watch.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/number.hpp"
#include "checks/live/ring_folder.hpp"

namespace lockstep {

RingWatch::RingWatch(std::filesystem::path folder, const TimeLimits& limits)
    : folder_(std::move(folder)), limits_(limits) {}

std::optional<Finding> RingWatch::look() {
  try {
    for (const auto& file : ring_files_in(folder_)) rings_.try_emplace(file, file);
  } catch (const UsageError&) {
    // A ring is being made. One that stays damaged is reported when the rings are judged.
  }
  std::uint64_t rounds = 0;
  std::uint64_t other_signs = 0;
  bool any_is_open = false;
  for (const auto& [file, ring] : rings_) {
    rounds += ring.finished();
    other_signs += ring.is_closed() ? 2 : 1;
    any_is_open = any_is_open || !ring.is_closed();
  }
  // After a new context the engine may compile and capture, and after the last it shuts down.
  if (std::exchange(other_signs_, other_signs) != other_signs) {
    in_rounds_ = false;
    last_sign_ = Clock::now();
  }
  if (std::exchange(rounds_, rounds) != rounds) {
    in_rounds_ = any_is_open;
    last_sign_ = Clock::now();
  }
  const Seconds limit = in_rounds_ ? limits_.usual : limits_.prepare;
  if (since(last_sign_) <= limit) return std::nullopt;
  return missed(limit, in_rounds_);
}

Finding RingWatch::missed(Seconds limit, bool in_rounds) const {
  std::array<std::int64_t, 2> finished{};
  for (const auto& [file, ring] : rings_) {
    finished.at(ring.spec().rank) += static_cast<std::int64_t>(ring.finished());
  }
  return {.check = Check::deadline,
          .message = fmt::format("no progress for {} s ({}): {}", limit.count(),
                                 in_rounds ? "--timeout" : "--prepare-timeout",
                                 rings_.empty()
                                     ? "the command has made no probe"
                                     : fmt::format("rank 0 had finished {}, and rank 1 {}",
                                                   counted(finished[0], "round"), finished[1]))};
}

}  // namespace lockstep
