#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "checks/probe/probe.hpp"
#include "rig/rounds/feed.hpp"
#include "rig/rounds/setting.hpp"

namespace lockstep {

/// Both ranks' slots of some rounds, by rank.
using Window = std::array<std::vector<std::byte>, 2>;

/// A case at one split, on one link, in one mode: a drafter between its feed and its probe.
/// Both ranks must make the same calls together.
class Variant {
 public:
  struct Choice {
    int split;
    Link* link;
    Mode mode;
  };

  /// Makes the drafter and prepares every shape.
  Variant(const Setting& setting, const Case& of, const Choice& choice, std::size_t slots);
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;
  ~Variant() = default;

  /// Warms up, captures and resets every shape. Both ranks' layouts must be known to agree.
  void make_ready();

  /// Both ranks' tensors of a shape, as they are now.
  [[nodiscard]] Window peek(std::size_t shape) const;
  /// Runs rounds back to back, drains, and fetches both ranks' records. `request` names the window
  /// in its events.
  [[nodiscard]] Window run(std::int64_t first, std::int64_t end, const std::string& request);
  /// This rank's earliest `quiet` finding, if it has one.
  [[nodiscard]] const Findings& loud_calls() const { return loud_calls_; }

  /// The `index`-th round of a window, which had the given shape.
  [[nodiscard]] SnapshotPair snapshots(const Window& window, std::size_t index,
                                       std::size_t shape) const;

  /// Such as "peer/graph", with the split if the case has several.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// The most rounds of a window: fewer than were asked for, if they would not fit.
  [[nodiscard]] std::size_t slots() const { return probe_.slots(); }
  [[nodiscard]] int split() const { return choice_.split; }
  [[nodiscard]] const Layout& layout(std::size_t shape) const { return probe_.layout(shape); }
  [[nodiscard]] const Feed& feed() const { return feed_; }
  [[nodiscard]] std::string describe_layouts() const;

 private:
  /// A whole round of a shape: the feed, the draft and the record.
  [[nodiscard]] Work around(const Work& draft, std::size_t shape);
  [[nodiscard]] Work capture(const Work& round, std::size_t shape);
  void submit(std::int64_t first, std::int64_t end, const char* request);
  void submit_round(std::int64_t round);
  void submit_timed_round(std::int64_t round);
  void end_call_watch();
  void drain() const;
  [[nodiscard]] Window with_peers(std::vector<std::byte> mine) const;

  const Setting* setting_;
  const Case* case_;
  Choice choice_;
  std::string name_;
  Feed feed_;
  std::unique_ptr<Drafter> drafter_;
  Probe probe_;
  std::vector<Submission> rounds_;  ///< For each shape.
  std::unique_ptr<RoundTimer> timer_;
  Findings loud_calls_;
};

/// For a drafter that runs a case on this feed.
DrafterContext context_for(const RunOptions& options, const Pair& pair, Backend& backend,
                           const Case& of, const Variant::Choice& choice, Feed& feed);

}  // namespace lockstep
