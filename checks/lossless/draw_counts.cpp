#include <fmt/format.h>
#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include "base/number.hpp"
#include "checks/lossless/draw_test.hpp"

namespace lockstep {
namespace {

constexpr int kBins = DrawCounts::kBins;

/// An event: that a point falls into the bins from `first` up to `end`.
struct BinRun {
  int first;
  int end;
  double weight;
};

/// A run that ends at 1 is tested as its complement. The coarser a run's edges are, the more weight
/// it has, and the runs from 0 have as much as all the others.
std::vector<BinRun> make_bin_runs() {
  constexpr std::array kWeightsByFineness{0.25, 0.25, 0.2, 0.2, 0.05, 0.05};
  std::vector<BinRun> runs;
  for (int step = kBins / 2; const double weight : kWeightsByFineness) {
    const int longest_inner = step < kBins / 16 ? step : kBins;
    std::array<std::vector<BinRun>, 2> from_zero_and_inner;
    for (int first = 0; first < kBins; first += step) {
      for (int end = first + step; end < kBins; end += step) {
        if (((first | end) & step) != 0 && (first == 0 || end - first <= longest_inner))
          from_zero_and_inner.at(first == 0 ? 0 : 1).push_back({first, end});
      }
    }
    const double kinds = from_zero_and_inner[1].empty() ? 1 : 2;
    for (const std::vector<BinRun>& kind : from_zero_and_inner) {
      for (const BinRun& run : kind)
        runs.push_back({run.first, run.end, weight / kinds / static_cast<double>(kind.size())});
    }
    step /= 2;
  }
  return runs;
}

void for_each_event(const DrawCounts::Histogram& histogram, double rounding, const auto& visit) {
  static const std::vector<BinRun> runs = make_bin_runs();
  std::array<double, kBins + 1> below{};
  std::partial_sum(histogram.begin(), histogram.end(), below.begin() + 1);
  const double trials = below.back();
  if (trials == 0) return;
  for (const BinRun& run : runs) {
    const double chance = 1.0 * (run.end - run.first) / kBins;
    visit(run, chance,
          EventCount{trials, below.at(run.end) - below.at(run.first),
                     trials * std::max(chance - rounding, 0.0),
                     trials * std::min(chance + rounding, 1.0)});
  }
}

std::size_t bin_of(double point) {
  return static_cast<std::size_t>(std::clamp(point * kBins, 0.0, kBins - 1.0));
}

void add_histograms(auto& sums, const auto& more) {
  for (int order = 0; order < kOrders; ++order)
    std::ranges::transform(sums.at(order), more.at(order), sums.at(order).begin(), std::plus());
}

/// To two digits.
double rounded_up(double value) {
  const double unit = std::pow(10, std::floor(std::log10(value)) - 1);
  return std::ceil(value / unit - 1e-9) * unit;
}

}  // namespace

void DrawCounts::add(RoundPart part, const Point& point) {
  ++draws_;
  for (int order = 0; order < kOrders; ++order)
    ++by_part_[static_cast<std::size_t>(part)][order][bin_of(point[order])];
  for (std::size_t tail = 0; tail < kTails.size() && 1 - point[0] < kTails[tail]; ++tail)
    ++in_tail_[tail];
}

void DrawCounts::add(Pair pair, const Point& point, const Point& earlier) {
  for (int order = 0; order < kOrders; ++order) {
    const double step = point[order] - earlier[order];
    ++by_pair_[static_cast<std::size_t>(pair)][order][bin_of(step < 0 ? step + 1 : step)];
  }
}

void DrawCounts::allow_rounding(double error) { rounding_ = std::max(rounding_, error); }

DrawCounts& DrawCounts::operator+=(const DrawCounts& other) {
  for (std::size_t part = 0; part < by_part_.size(); ++part)
    add_histograms(by_part_.at(part), other.by_part_.at(part));
  for (std::size_t pair = 0; pair < by_pair_.size(); ++pair)
    add_histograms(by_pair_.at(pair), other.by_pair_.at(pair));
  std::ranges::transform(in_tail_, other.in_tail_, in_tail_.begin(), std::plus());
  draws_ += other.draws_;
  allow_rounding(other.rounding_);
  return *this;
}

DrawCounts::ByOrder DrawCounts::of_all_parts() const {
  ByOrder all{};
  for (const ByOrder& part : by_part_) add_histograms(all, part);
  return all;
}

DrawCounts::Accusation DrawCounts::accuse(const DrawWords& words) const {
  Accusation accusation{.finding = {.tensor = "tokens"}};
  const auto test = [&](const ByOrder& histograms, double weight, const std::string& claim,
                        std::string_view things) {
    const std::array<std::string_view, kOrders> orders{"likeliest first", "by id",
                                                       words.keyed_order};
    for (int order = 0; order < kOrders; ++order) {
      const auto weigh = [&](const BinRun& run, double chance, const EventCount& count) {
        if (!accusation.evidence.add(weight * run.weight / kOrders, count.log_evidence())) return;
        const double seen = count.hits / count.trials;
        accusation.finding.expected = fmt::to_string(chance);
        accusation.finding.actual = fmt::to_string(seen);
        accusation.finding.message = fmt::format(
            "{}, by about {:.2g}: with {} laid out {}, {:.2f}% of {} {} fell between {:.3g} and "
            "{:.3g}, where {:.2f}% belong",
            claim, std::abs(seen - chance), words.distribution, orders.at(order), 100 * seen,
            with_commas(static_cast<std::int64_t>(count.trials)), things, 1.0 * run.first / kBins,
            1.0 * run.end / kBins, 100 * chance);
      };
      for_each_event(histograms.at(order), rounding_, weigh);
    }
  };
  const auto stray = [&](std::string_view tokens) {
    return fmt::format("{} do not follow {}", tokens, words.distribution);
  };
  test(of_all_parts(), 0.78, stray("the tokens"), "draws");
  constexpr std::array kParts{"the first tokens of rounds", "the tokens after an accepted draft",
                              "the bonus tokens"};
  for (std::size_t part = 0; part < kParts.size(); ++part)
    test(by_part_.at(part), 0.08 / kParts.size(), stray(kParts.at(part)), "draws");
  constexpr std::array kPairs{"neighbouring positions", "a round's end and the next one's start",
                              "a position in consecutive rounds", "neighbouring rows"};
  for (std::size_t pair = 0; pair < kPairs.size(); ++pair) {
    test(by_pair_.at(pair), 0.12 / kPairs.size(),
         fmt::format("the draws of {} are not independent", kPairs.at(pair)), "differences");
  }
  // Too few are no finding, since noise in float32 can't reach the far end of a tail.
  const auto trials = static_cast<double>(draws_);
  for (std::size_t tail = 0; tail < kTails.size(); ++tail) {
    const auto hits = static_cast<double>(in_tail_.at(tail));
    const EventCount count{trials, hits, 0, trials * std::min(kTails.at(tail) + rounding_, 1.0)};
    if (!accusation.evidence.add(0.02 / kTails.size(), count.log_evidence())) continue;
    accusation.finding.expected = fmt::to_string(kTails.at(tail));
    accusation.finding.actual = fmt::to_string(hits / trials);
    accusation.finding.message = fmt::format(
        "{}, by about {:.2g}: {} of {} draws fell in its least likely {:.2g}%, where {:.2g} belong",
        stray("the tokens"), hits / trials - kTails.at(tail), with_commas(in_tail_.at(tail)),
        with_commas(draws_), 100 * kTails.at(tail), trials * kTails.at(tail));
  }
  return accusation;
}

LosslessSummary DrawCounts::summary() const {
  LosslessSummary summary{draws_, draws_ == 0 ? 1.0 : 0.0};
  for (const Histogram& histogram : of_all_parts()) {
    for_each_event(histogram, 0, [&](const BinRun&, double chance, const EventCount& count) {
      summary.bound = std::max(summary.bound, count.largest_error_from(chance));
    });
  }
  return summary;
}

std::string LosslessSummary::bound_text() const { return fmt::format("{:.2g}", rounded_up(bound)); }

std::string LosslessSummary::describe_bound() const {
  return fmt::format("no tested event is off by more than {}, in {} token{}", bound_text(),
                     with_commas(tokens), tokens == 1 ? "" : "s");
}

std::string LosslessSummary::describe_shortfall(double wanted) const {
  // The bound of a right sampler is about 4 over the root of its tokens.
  const double needed = std::max(18 / (wanted * wanted), 1.2 * static_cast<double>(tokens));
  return fmt::format("{} sampled token{} only a bound of {}, and {} needs about {}",
                     with_commas(tokens), tokens == 1 ? " gives" : "s give", bound_text(), wanted,
                     with_commas(std::llround(rounded_up(needed))));
}

void LosslessSummary::join(const LosslessSummary& other) {
  if (tokens == 0 || (other.tokens > 0 && other.bound > bound)) {
    tokens = other.tokens;
    bound = other.bound;
  }
  if (cause.empty()) cause = other.cause;
}

}  // namespace lockstep
