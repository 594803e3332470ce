#include "rig/rounds/accept_judge.hpp"

namespace lockstep {

void AcceptJudge::add(std::size_t variant, std::int64_t round, const Snapshot& snapshot) {
  if (variant == judges_.size()) {
    judges_.emplace_back(case_->requests->promise().filter_rules);
    if (case_->requests->has_one_prompt()) judges_.back().note_one_prompt();
  }
  const RequestPlan& plan = case_->requests->plan();
  const auto [batch, depth] = case_->largest();
  const TensorView tokens = snapshot.find("tokens").value();
  const TensorView drafts = snapshot.find("draft_tokens").value();
  const TensorView positions = snapshot.find("positions").value();
  std::vector<const TargetRow*> targets(depth + 1);
  for (int row = 0; row < batch; ++row) {
    for (int position = 0; position <= depth; ++position)
      targets[position] = &target(plan.pool_row(round, row, positions.integer(row) + position));
    judges_[variant].add_step({round, row, plan.seed_of(round, row)}, targets,
                              drafts.integers(std::size_t{1} * row * depth, depth),
                              tokens.integers(row * targets.size(), targets.size()));
  }
}

const TargetRow& AcceptJudge::target(int pool_row) {
  if (rows_[pool_row]) return *rows_[pool_row];
  const auto row_of = [&](const std::vector<float>& tensor) {
    return std::span(tensor).subspan(std::size_t{1} * pool_row * case_->vocab_size,
                                     case_->vocab_size);
  };
  const Requests& requests = *case_->requests;
  rows_[pool_row] = std::make_unique<TargetRow>(
      row_of(pool_->logits), requests.settings()[pool_row / requests.plan().rows_of_kind],
      requests.promise().filter_rules,
      DraftRow{row_of(pool_->draft_probs), row_of(pool_->draft_logits), case_->splits.front()});
  return *rows_[pool_row];
}

}  // namespace lockstep
