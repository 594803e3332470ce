#include "rig/workloads/requests.hpp"

#include <algorithm>
#include <cmath>
#include "checks/lossless/token_file.hpp"

namespace lockstep {
namespace {

/// With one, a step that mixes positions up would pass.
constexpr int kLeastRowsOfKind = 2;

/// Where a pool has room for few, the first ones have every filter between them.
std::vector<SamplingSettings> kinds_in(const Workload& workload, int vocab_size) {
  if (workload.sampling == Sampling::greedy) return {{.temperature = 0}};
  if (workload.top_k > 0) return {{.temperature = 2, .top_k = workload.top_k}};
  if (workload.sampling == Sampling::sampled) return {{.temperature = 1}};
  // clang-format off
  std::vector<SamplingSettings> kinds{
      {1},               {0.7F, 20, 0.9F},        {0},             {1, 0, 0.9F},
      {1.3F},            {1, 50, 0.95F},          {1, 0, 1, 0.05F},
      {0.8F, 5},         {0.6F},                  {1.2F, 8, 0.8F}, {0, 20, 0.9F},
      {0.6F, 0, 0.95F},  {1.5F, 0, 0.9F, 0.03F},  {1.1F, 31},      {0.2F},
      {1, 1},            {1, 16, 0.95F, 0.01F},   {2, 200},        {1.5F, 0, 0.5F},
      {1, 0, 0.99F},     {2, 0, 0.1F},            {0.01F},         {2, 0, 1, 0.5F}};
  // clang-format on
  const int most_logits = workload.is_sweep ? 1 << 22 : 1 << 23;
  kinds.resize(
      std::clamp<std::size_t>(most_logits / kLeastRowsOfKind / vocab_size, 7, kinds.size()));
  return kinds;
}

/// Without what the vocabulary or the step lacks.
std::vector<SamplingSettings> kinds_of_request(const Workload& workload, int vocab_size,
                                               const FilterRules& rules) {
  std::vector<SamplingSettings> kinds = kinds_in(workload, vocab_size);
  for (SamplingSettings& kind : kinds) {
    kind.top_k = std::min<std::int64_t>(kind.top_k, vocab_size);
    for (const Filter filter : FilterRules().order) {
      if (!rules.has(filter)) kind.turn_off(filter);
    }
  }
  return kinds;
}

double unit_from(std::uint64_t bits) { return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52; }

/// About a bell curve, with a deviation of 1.
double bell_from(std::uint64_t bits) {
  const auto part = [bits](int which) { return static_cast<double>(bits >> 16 * which & 0xFFFF); };
  return (part(0) + part(1) + part(2) + part(3) - 2 * 0xFFFF) / 37837;
}

void round_to_bf16(std::vector<float>& values) {
  for (float& value : values) value = widen(to_bf16(value));
}

}  // namespace

Requests::Requests(const Workload& workload, int vocab_size, std::uint64_t seed,
                   AcceptPromise promise, std::shared_ptr<const LogitsFile> file)
    : workload_(workload),
      vocab_size_(vocab_size),
      promise_(std::move(promise)),
      file_(std::move(file)),
      settings_(kinds_of_request(workload, vocab_size, promise_.filter_rules)),
      plan_{hash_of(seed, fingerprint(std::as_bytes(std::span(workload.name)))),
            static_cast<int>(settings_.size())},
      is_rounded_((file_ ? file_->is_bf16() : !workload.has_f32_logits) ||
                  promise_.dtype == DType::bf16),
      dtype_(promise_.dtype.value_or(is_rounded_ ? DType::bf16 : DType::f32)) {
  if (workload.has_one_prompt) {
    plan_.first_positions = 1;
    return;
  }
  const int most_logits = file_ ? 1 << 24 : 1 << 21;
  plan_.rows_of_kind =
      std::max(std::min(most_logits / vocab_size, 1088) / plan_.kinds, kLeastRowsOfKind);
}

RoundInputs Requests::round(std::int64_t round, Shape shape) const {
  RoundInputs inputs{.depth = shape.depth,
                     .live_rows = shape.batch,
                     .logits = [](int, int, int, std::span<Bf16>) {}};
  for (int row = 0; row < shape.batch; ++row) {
    const double temperature = settings_[plan_.kind_of(round, row)].temperature;
    inputs.rows.push_back(
        {.temperature = static_cast<float>(temperature), .seed = plan_.seed_of(round, row)});
  }
  return inputs;
}

/// Drafters range from a perfect one, which leaves no residual, to a poor one. Shared noise shows
/// best in a flat row whose drafts are often rejected.
Requests::RowCharacter Requests::character_of(int row) const {
  if (workload_.has_one_prompt) return {.steepness = 0.3, .draft_error = 1.2};
  constexpr std::array kErrors{0., 0.3, 0.3, 0.7, 0.7, 1.2, 1.2, 2.5};
  return {.steepness = 0.8 + unit_from(hash_of(hash_of(plan_.seed, row), 1)),
          .draft_error = kErrors.at(hash_of(plan_.seed, row, 4) % kErrors.size())};
}

/// The weights follow Zipf's law, as a model's do. Outside the sweeps all rows favour much the same
/// tokens, without which rows that share their noise would not draw alike.
std::vector<float> Requests::made_up_logits(int row) const {
  const std::uint64_t own = hash_of(plan_.seed, row);
  const std::uint64_t common = workload_.is_sweep ? mix64(own) : plan_.seed;
  const double steepness = character_of(row).steepness;
  const double level = std::array{-20., -6., 0., 8.}.at(own % 4);
  std::vector<float> logits(vocab_size_);
  for (int id = 0; id < vocab_size_; ++id) {
    const std::uint64_t bits = hash_of(own, 2, id);
    const double logit = -steepness * std::log(unit_from(hash_of(common, 3, id))) + bell_from(bits);
    logits[id] = static_cast<float>(
        level + (workload_.pattern == Pattern::ties ? std::round(logit) : logit));
    if (workload_.pattern == Pattern::masked && mix64(bits) % (row % 3 == 0 ? 64 : 3) != 0)
      logits[id] = -INFINITY;
  }
  // A kernel goes wrong most easily at the ends of a row.
  const float best = std::max(std::ranges::max(logits), static_cast<float>(level));
  if (workload_.pattern == Pattern::edges || workload_.pattern == Pattern::masked)
    (row % 2 == 0 ? logits.back() : logits.front()) = best + static_cast<float>(row % 3 - 1);
  return logits;
}

std::vector<float> Requests::made_up_draft(int row, std::vector<float> logits) const {
  const std::uint64_t own = hash_of(plan_.seed, row, 4);
  const double error = character_of(row).draft_error;
  const float best = std::ranges::max(logits);
  for (int id = 0; id < vocab_size_; ++id) {
    const std::uint64_t bits = hash_of(own, id);
    // A drafter need not know of the target's mask.
    if (logits[id] == -INFINITY && mix64(bits) % 64 == 0) logits[id] = best - 2;
    logits[id] += static_cast<float>(error * bell_from(bits));
  }
  return logits;
}

void Requests::add_row(int row, RowPool& pool) const {
  if (workload_.has_one_prompt) row = 0;
  const std::size_t in_file =
      file_ ? row * std::max<std::size_t>(file_->rows() / rows(), 1) % file_->rows() : 0;
  std::vector<float> logits = file_ ? file_->logits(in_file) : made_up_logits(row);
  std::vector<float> draft = file_ ? file_->draft_logits(in_file) : std::vector<float>();
  if (draft.empty()) draft = made_up_draft(row, logits);
  if (is_rounded_) {
    round_to_bf16(logits);
    round_to_bf16(draft);
  }
  const double temperature = settings_[row / plan_.rows_of_kind].temperature;
  const std::vector<float> q =
      softmax_of(draft, promise_.draft == DraftKind::argmax ? 0 : temperature);
  pool.logits.insert(pool.logits.end(), logits.begin(), logits.end());
  pool.draft_logits.insert(pool.draft_logits.end(), draft.begin(), draft.end());
  pool.draft_probs.insert(pool.draft_probs.end(), q.begin(), q.end());
}

std::shared_ptr<const RowPool> Requests::pool() const {
  if (auto held = pool_.lock()) return held;
  auto pool = std::make_shared<RowPool>();
  for (int row = 0; row < rows(); ++row) add_row(row, *pool);
  pool_ = pool;
  return pool;
}

}  // namespace lockstep
