// What an event costs while a launch is in flight, beside a reading of the clock, and what its
// flush costs later.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/clock.hpp"
#include "base/file.hpp"
#include "lockstep/events.hpp"

namespace {

using namespace lockstep;

constexpr int kEvents = 10'000;

/// Prints the medians, in nanoseconds an event.
void measure(std::string_view what, const auto& action) {
  std::array<double, 21> in_flight{};
  std::array<double, 21> flushing{};
  for (std::size_t repetition = 0; repetition < in_flight.size(); ++repetition) {
    const auto start = Clock::now();
    for (int round = 0; round < kEvents; ++round) action(round);
    in_flight.at(repetition) = since(start).count() * 1e9 / kEvents;
    lockstep_events_flush();
    flushing.at(repetition) = since(start).count() * 1e9 / kEvents - in_flight.at(repetition);
  }
  std::ranges::sort(in_flight);
  std::ranges::sort(flushing);
  fmt::print("{:<22}{:7.1f} ns, and {:6.1f} ns in the flush\n", what, in_flight[10], flushing[10]);
}

}  // namespace

int main() try {
  const auto launch = [](int round) {
    events::emit("launch", "cached-b4-d5/256-511", {{"variant", "peer/graph"}, {"round", round}});
  };
  measure("the system's clock", [](int) { unix_nanoseconds(); });
  measure("the recorder off", launch);
  const TemporaryFolder folder(std::filesystem::temp_directory_path() / "lockstep-bench-");
  const lockstep_events_options options{
      LOCKSTEP_ABI_VERSION, "bench", 0, folder.path().c_str(), "run", 0, -1};
  if (lockstep_events_start(&options) != nullptr) return 2;
  measure("an event of 2 fields", launch);
  lockstep_events_stop(nullptr);
  return lockstep_events_dropped() == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
