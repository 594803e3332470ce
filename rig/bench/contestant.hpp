#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "checks/finding.hpp"
#include "checks/probe/snapshot.hpp"
#include "checks/promise.hpp"
#include "ranks/drafter.hpp"
#include "rig/bench/carousel.hpp"
#include "rig/rounds/feed.hpp"

namespace lockstep {

/// One step at one shape, on fresh state and ready to be timed: its inputs are made, and its rounds
/// warmed up and captured. Both ranks must make the same calls together.
class Contestant {
 public:
  struct Entry {
    const RunOptions& options;
    const Pair& pair;
    Backend& backend;
    const Case& of;
    Mode mode;
    Link* link;  ///< Null for the unfused baseline, as is the next.
    const DrafterFactory* make;
  };

  explicit Contestant(const Entry& entry);
  Contestant(const Contestant&) = delete;
  Contestant& operator=(const Contestant&) = delete;
  ~Contestant() = default;

  [[nodiscard]] const Carousel& carousel() const { return carousel_; }
  [[nodiscard]] const Shard& shard() const { return shard_; }

  /// After the timing: runs each round again on the same state, and once more on new inputs, which
  /// a drafter that only repeats itself can't follow. It judges them all.
  [[nodiscard]] Findings judge(const Promise& promise, std::set<Check>& checks_run);
  [[nodiscard]] std::int64_t rounds_judged() const { return 2 * std::ssize(layouts_); }

 private:
  void seat_drafter(std::int64_t round);
  void seat_unfused(std::int64_t round);
  [[nodiscard]] std::vector<std::byte> run_again(std::int64_t round);
  Feed& add_feed();
  void fill_feed(std::int64_t round);
  void seat(const Work& round, const Work& own_graph);

  Entry entry_;
  Shape shape_;
  Shard shard_;  ///< Of no width on the rank that stands by.
  std::deque<Feed> feeds_;
  /// A drafter's inputs have fixed addresses, so each round has a drafter of its own.
  std::vector<std::unique_ptr<Drafter>> drafters_;
  Unfused unfused_;
  std::vector<Layout> layouts_;
  Carousel carousel_;
};

}  // namespace lockstep
