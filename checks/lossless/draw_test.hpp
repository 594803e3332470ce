#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>
#include "checks/finding.hpp"
#include "checks/lossless/evidence.hpp"

namespace lockstep {

// Lay a distribution end to end, in an order that was fixed before the draw, and pick a point at
// random within the token's share. For a right sampler the points are uniform and independent,
// whatever the distributions, so all draws can be pooled. So is the difference of two points,
// modulo 1, which shows random numbers that are used twice.

/// Likeliest first, by id, and by a key that the caller chooses.
inline constexpr int kOrders = 3;

/// Where a token lies in each order, from 0 to 1.
struct TokenShare {
  std::array<double, kOrders> before{};
  double own = 0;
};

/// The tokens that a draw may give.
struct Outcomes {
  std::vector<std::int64_t> ids;
  std::vector<double> weights;
  std::vector<double> keys;

  void add(std::int64_t id, double weight, double key);
  /// In one pass.
  [[nodiscard]] TokenShare share_of(std::size_t index) const;
  /// The same for each, by sorting.
  [[nodiscard]] std::vector<TokenShare> all_shares() const;
};

/// Where in its round a token was emitted.
enum class RoundPart { first, later, bonus };

struct Draw {
  std::optional<TokenShare> share;  ///< Empty for a token that is not counted.
  RoundPart part = RoundPart::first;
};

/// What a test calls things in its message.
struct DrawWords {
  std::string_view distribution;  ///< Such as "q".
  std::string_view keyed_order;   ///< Such as "as reported".
};

/// What the tests of a run's tokens came to.
struct LosslessSummary {
  std::int64_t tokens = 0;  ///< Those that were counted.
  double bound = 1;         ///< No tested event's chance is off by more.
  std::string cause;        ///< Of a failure, if it is a known one.

  /// Rounded up, to two digits.
  [[nodiscard]] std::string bound_text() const;
  /// Such as "no tested event is off by more than 0.004, in 1,200,000 tokens".
  [[nodiscard]] std::string describe_bound() const;
  /// Why it is not yet within that bound, with about the number of tokens that it would take.
  [[nodiscard]] std::string describe_shortfall(double wanted) const;
  /// Keeps the weaker of the two bounds, with its tokens.
  void join(const LosslessSummary& other);
};

/// The points of some draws, in bins. It is trivially copyable.
class DrawCounts {
 public:
  /// The two draws whose points are compared.
  enum class Pair { neighbours, across_rounds, rounds, rows };
  using Point = std::array<double, kOrders>;

  /// All of its evidence, and the event that has most of that.
  struct Accusation {
    MeanEvidence evidence;
    Finding finding;  ///< Without its check.
  };

  void add(RoundPart part, const Point& point);
  void add(Pair pair, const Point& point, const Point& earlier);
  /// A right sampler's chances may be off by so much, in any event.
  void allow_rounding(double error);
  /// Takes in other draws, which are independent of these.
  DrawCounts& operator+=(const DrawCounts& other);

  [[nodiscard]] std::int64_t draws() const { return draws_; }
  [[nodiscard]] Accusation accuse(const DrawWords& words) const;
  [[nodiscard]] LosslessSummary summary() const;

  static constexpr int kBins = 64;
  using Histogram = std::array<std::int64_t, kBins>;

 private:
  using ByOrder = std::array<Histogram, kOrders>;

  /// The least likely ends of a distribution, in which a bin is too coarse to show a leak.
  static constexpr std::array kTails{0x1p-9, 0x1p-12, 0x1p-16};

  [[nodiscard]] ByOrder of_all_parts() const;

  std::array<ByOrder, 3> by_part_{};
  std::array<ByOrder, 4> by_pair_{};
  std::array<std::int64_t, kTails.size()> in_tail_{};
  std::int64_t draws_ = 0;
  double rounding_ = 2e-5;  ///< Of float32 sums, and of draws from 24 random bits.
};

/// Turns draws into points, and pairs each with earlier ones.
class DrawTest {
 public:
  /// Tests whose counts are to be added need different seeds.
  explicit DrawTest(std::uint64_t seed = 0) : random_(seed) {}

  /// One row of one round, by position. Rows come in the order of their rounds.
  void add(std::uint64_t request, std::span<const Draw> draws);

  [[nodiscard]] DrawCounts& counts() { return counts_; }
  [[nodiscard]] const DrawCounts& counts() const { return counts_; }

 private:
  using Points = std::vector<std::optional<DrawCounts::Point>>;

  [[nodiscard]] Points& last_round_of(std::uint64_t request);

  DrawCounts counts_;
  std::uint64_t random_;
  Points last_row_;
  std::uint64_t last_request_ = 0;
  /// Nothing says when a request has ended, so those that stay away are forgotten.
  std::unordered_map<std::uint64_t, Points> recent_;
  std::unordered_map<std::uint64_t, Points> older_;
};

}  // namespace lockstep
