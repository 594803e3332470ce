#include "checks/oracle/scorer.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

constexpr std::size_t kMemoryForBiasRows = std::size_t{256} << 20;

LOCKSTEP_VECTORISED void accumulate(float factor, const Bf16* weights, std::span<float> sums) {
  for (std::size_t v = 0; v < sums.size(); ++v) {
    sums[v] = std::fma(factor, widen(weights[v]), sums[v]);
  }
}

LOCKSTEP_VECTORISED void add_bias(std::span<Bf16> logits, const Bf16* bias) {
  for (std::size_t v = 0; v < logits.size(); ++v) {
    logits[v] = to_bf16(widen(logits[v]) + widen(bias[v]));
  }
}

std::vector<Bf16> transpose(std::span<const Bf16> matrix, std::size_t rows, std::size_t columns) {
  constexpr std::size_t kBand = 32;  // Rows that fill a cache line of the result.
  std::vector<Bf16> result(rows * columns);
  for (std::size_t band = 0; band < rows; band += kBand) {
    for (std::size_t column = 0; column < columns; ++column) {
      for (std::size_t row = band; row < std::min(rows, band + kBand); ++row) {
        result[column * rows + row] = matrix[row * columns + column];
      }
    }
  }
  return result;
}

}  // namespace

Scorer::Scorer(const OracleModel& model)
    : model_(model), by_rank_(transpose(model.markov_out, model.vocab_size, model.markov_rank)) {}

std::vector<float> Scorer::scores(const RoundInputs& inputs, int row, int position,
                                  std::int64_t previous) const {
  std::vector<Bf16> logits(model_.vocab_size);
  inputs.logits(row, position, 0, logits);
  if (model_.markov_rank > 0) add_bias(logits, bias_after(previous)->data());
  std::vector<float> scores(logits.size());
  std::ranges::transform(logits, scores.begin(), [](Bf16 score) { return widen(score); });
  return scores;
}

Scorer::BiasRow Scorer::bias_after(std::int64_t token) const {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = remembered_.find(token); found != remembered_.end()) {
      return found->second;
    }
  }
  std::vector<float> sums(model_.vocab_size);
  const auto factors = model_.markov_in.subspan(token * model_.markov_rank, model_.markov_rank);
  for (std::size_t r = 0; r < factors.size(); ++r) {
    accumulate(widen(factors[r]), &by_rank_[r * sums.size()], sums);
  }
  auto bias = std::make_shared<std::vector<Bf16>>(sums.size());
  std::ranges::transform(sums, bias->begin(), [](float sum) { return to_bf16(sum); });

  const std::scoped_lock lock(mutex_);
  if (remembered_.size() * sums.size() * sizeof(Bf16) > kMemoryForBiasRows) remembered_.clear();
  return remembered_[token] = bias;
}

}  // namespace lockstep
