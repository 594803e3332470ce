#include "rig/gate/signer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/error.hpp"

namespace lockstep {

std::vector<Signature> plan_signatures(std::int64_t rounds) {
  constexpr std::int64_t kSingleRounds = 1024;
  std::vector<Signature> plan;
  for (std::int64_t first = 0; first < rounds; first = plan.back().last + 1) {
    plan.push_back({first, first < kSingleRounds ? first : std::min(2 * first, rounds) - 1});
  }
  return plan;
}

std::string sign_inputs(const Matrix& matrix, const Case& of, const std::string& own_inputs) {
  std::string terms = fmt::format("{} {} {} {} {} {}", of.workload, of.rounds, of.vocab_size,
                                  of.columns, of.markov->rank, matrix.input_fingerprint);
  for (const auto [batch, depth] : of.shapes) terms += fmt::format(" {}x{}", batch, depth);
  if (matrix.drafter.promise.level != PromiseLevel::exact)
    terms += fmt::format(" at {}", of.splits.front());
  terms += own_inputs;

  // Made-up values follow from the seed and the generator, and a sample shows a change in either.
  const RoundInputs inputs = of.inputs(0);
  for (const RowInputs& row : inputs.rows) {
    terms += fmt::format(" {} {} {} {} {}", std::bit_cast<std::uint32_t>(row.temperature),
                         row.anchor, row.seed, row.round, row.first_position);
  }
  std::vector<Bf16> logits(of.vocab_size);
  inputs.logits(0, 0, 0, logits);

  Sha256 digest;
  digest.add(std::as_bytes(std::span(terms)));
  digest.add(std::as_bytes(std::span(logits)));
  digest.add(std::as_bytes(std::span(of.markov->in).first(of.markov->rank)));
  digest.add(std::as_bytes(std::span(of.markov->out).first(of.markov->rank)));
  digest.add(std::as_bytes(std::span(&matrix.seed, 1)));
  return digest.finish();
}

void require_something_to_sign(const Layout& layout) {
  if (std::ranges::none_of(layout.entries(),
                           [](const auto& entry) { return entry.watch.role == Role::match; })) {
    throw UsageError("--baseline compares tensors with the role match, and the drafter has none");
  }
}

void Signer::add_round(const Snapshot& snapshot) {
  for (const Layout::Entry& entry : snapshot.layout->entries()) {
    if (entry.watch.role == Role::match) digest_.add(snapshot.view(entry).data);
  }
  const Signature& open = plan_.at(finished_.size());
  if (next_round_++ == open.last) finished_.push_back({open.first, open.last, digest_.finish()});
}

}  // namespace lockstep
