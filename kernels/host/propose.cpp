#include "kernels/host/selector.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <span>

namespace lockstep {
namespace {

/// A NaN if one is.
Bf16 highest_of(const Bf16* values, int count) {
  // In this order -inf is 0, and so the NaNs that would be below it wrap round to the top.
  constexpr std::uint16_t kLowest = ~kBf16MinusInfinity & 0xFFFF;
  std::uint16_t highest = 0;
  for (int column = 0; column < count; ++column) {
    const int flip = static_cast<std::int16_t>(values[column]) >> 15 | 0x8000;
    highest = std::max(highest, static_cast<std::uint16_t>((values[column] ^ flip) - kLowest));
  }
  const auto ordered = static_cast<std::uint16_t>(highest + kLowest);
  return static_cast<Bf16>(ordered >= 0x8000 ? ordered ^ 0x8000 : ~ordered);
}

LOCKSTEP_VECTORISED void find_highest(std::span<const Bf16> values, Bf16* __restrict by_panel) {
  for (; values.size() >= kPanelColumns; values = values.subspan(kPanelColumns))
    *by_panel++ = highest_of(values.data(), kPanelColumns);
  if (!values.empty()) *by_panel = highest_of(values.data(), static_cast<int>(values.size()));
}

/// Writes the levels of some columns, and returns the highest.
LOCKSTEP_VECTORISED Level score(const Bf16* __restrict logits, const Bf16* __restrict bias,
                                int count, Level* __restrict levels) {
  Level best = 0;
  const auto keep = [&](int column, Bf16 value) {
    levels[column] = level_of((value & 0x7FFF) > kBf16Infinity ? kBf16Nan : value);
    best = std::max(best, levels[column]);
  };
  if (bias == nullptr) {
    for (int column = 0; column < count; ++column) keep(column, logits[column]);
  } else {
    for (int column = 0; column < count; ++column) {
      keep(column, to_bf16(widen(logits[column]) + widen(bias[column])));
    }
  }
  return best;
}

/// A level that kSupport of these reach, if there are so many, and usually few more.
LOCKSTEP_VECTORISED Level reached_by_enough(std::span<const Level> levels) {
  std::array<Level, kSupport> by_group{};
  for (; levels.size() >= kSupport; levels = levels.subspan(kSupport)) {
    for (int group = 0; group < kSupport; ++group)
      by_group[group] = std::max(by_group[group], levels[group]);
  }
  return std::ranges::min(by_group);
}

/// Returns the highest level that is left.
Level mask_nan(std::span<Level> levels) {
  std::ranges::replace(levels, level_of(kBf16Nan), kMaskedLevel);
  return std::ranges::max(levels);
}

/// Moves the best kSupport to the front, best first, and returns them.
std::span<Candidate> bring_best_forward(std::span<Candidate> candidates) {
  const auto best = candidates.first(std::min<std::size_t>(candidates.size(), kSupport));
  std::nth_element(candidates.begin(), best.end(), candidates.end(), std::greater());
  std::sort(best.begin(), best.end(), std::greater());
  return best;
}

}  // namespace

HostProposer::HostProposer(const Shard& shard)
    : shard_(shard),
      levels_(shard.width),
      highest_(divide_up(shard.width, kPanelColumns)),
      ceilings_(highest_.size()) {
  hopes_.reserve(highest_.size());
  bounds_.reserve(highest_.size());
  survivors_.reserve(std::size_t{kSupport} * kPanelColumns);
}

HostProposal HostProposer::propose(const Bf16* logits, const Bf16* bias, bool skips_nan) {
  const auto panels = static_cast<int>(ceilings_.size());
  find_highest({logits, levels_.size()}, highest_.data());
  score(highest_.data(), bias == nullptr ? nullptr : bias + Bias{.panels = panels}.ceiling_of(0),
        panels, ceilings_.data());

  bounds_.clear();
  list_hopes(make_candidate(reached_by_enough(ceilings_), kMaxVocab - 1), kInvalidCandidate);
  const auto likeliest = bring_best_forward(hopes_);
  score_panels(likeliest, logits, bias, skips_nan);
  list_hopes(std::ranges::min(bounds_), likeliest.back() - 1);
  score_panels(hopes_, logits, bias, skips_nan);
  return best_in(bring_best_forward(bounds_));
}

void HostProposer::list_hopes(Candidate least, Candidate most) {
  hopes_.clear();
  for (int panel = 0; panel < std::ssize(ceilings_); ++panel) {
    if (ceilings_[panel] < level_in(least)) continue;
    const Candidate hope = make_candidate(ceilings_[panel], shard_.first + panel * kPanelColumns);
    if (hope >= least && hope <= most) hopes_.push_back(hope);
  }
}

void HostProposer::score_panels(std::span<const Candidate> hopes, const Bf16* logits,
                                const Bf16* bias, bool skips_nan) {
  // They lie far apart, so the time would go to waiting for each in turn.
  for (const Candidate hope : bias == nullptr ? hopes.first(0) : hopes) {
    const Bf16* panel = bias + (id_in(hope) - shard_.first);
    for (const int column : {0, kPanelColumns / 2, kPanelColumns - 1})
      __builtin_prefetch(panel + column);
  }
  for (const Candidate hope : hopes) {
    const int first = id_in(hope) - shard_.first;
    const int count = std::min(kPanelColumns, shard_.width - first);
    Level best =
        score(logits + first, bias == nullptr ? nullptr : bias + first, count, &levels_[first]);
    if (skips_nan) best = mask_nan(std::span(levels_).subspan(first, count));
    bounds_.push_back(make_candidate(best, shard_.first + first + count - 1));
  }
}

HostProposal HostProposer::best_in(std::span<const Candidate> panels) {
  HostProposal proposal{};
  if (level_in(panels.front()) >= kInvalidLevel) {
    proposal.fill(kInvalidCandidate);
    return proposal;
  }

  const Level cut = panels.size() < kSupport ? 0 : level_in(panels.back());
  survivors_.clear();
  for (const Candidate panel : panels) {
    const int last = id_in(panel) - shard_.first;
    for (int column = last - last % kPanelColumns; column <= last; ++column) {
      if (levels_[column] >= cut) {
        survivors_.push_back(make_candidate(levels_[column], shard_.first + column));
      }
    }
  }
  std::ranges::copy(bring_best_forward(survivors_), proposal.begin());
  return proposal;
}

void write_ceilings(const Bias& bias, Bf16* row) {
  find_highest({row, bias.columns()}, row + bias.ceiling_of(0));
}

}  // namespace lockstep
