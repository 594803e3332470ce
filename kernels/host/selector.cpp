#include "kernels/host/selector.hpp"

#include "kernels/faults/faulty_policy.hpp"

namespace lockstep {

HostSelector::HostSelector(Device& device, const SelectorOptions& options,
                           std::function<void()> on_progress)
    : Selector(device, options),
      on_progress_(std::move(on_progress)),
      proposer_(options.shard),
      proposals_(options.largest.batch) {
  rows_.reserve(options.largest.batch);
  orders_.reserve(options.largest.batch);
}

void HostSelector::run(const Round& round, const Carry& carry) {
  faulty() == nullptr ? run_with(Policy(), round, carry) : run_with(*faulty(), round, carry);
}

void HostSelector::run_with(const auto& policy, const Round& round, const Carry& carry) {
  HostPort port(round.patience);
  rows_.clear();
  for (int index = 0; index < round.shape.batch; ++index) {
    rows_.push_back(policy.load(round, index, 0));
    ++round.state.done[index];  // The thread is each row's only block.
  }

  for (int position = 0; position < round.shape.depth; ++position) {
    compute_missing_bias(round);
    for (const Row& row : rows_) {
      proposals_[row.index] = propose(policy, round, row, position);
      policy.send(port, round, row, position, proposals_[row.index]);
      on_progress_();
    }
    if (round.mail.carried) carry();
    for (Row& row : rows_) {
      HostProposal theirs{};
      policy.receive(port, round, row, position, proposals_[row.index], theirs);
      merge_on_host(policy, round, row, position, proposals_[row.index], theirs);
    }
  }

  for (const Row& row : rows_) {
    store_row(round, row);
    if (policy.retires(row.index)) --round.state.done[row.index];
  }
}

void HostSelector::compute_missing_bias(const Round& round) {
  orders_.clear();
  for (const Row& row : rows_) {
    if (row.scores() && round.slot_after(row.previous) == kMiss) {
      orders_.push_back({row.previous, round.computed_bias + row.index * round.bias.stride()});
    }
  }
  compute_bias_rows(round.bias, orders_);
}

HostProposal HostSelector::propose(const auto& policy, const Round& round, const Row& row,
                                   int position) {
  if (row.scores()) {
    return proposer_.propose(round.logits(row.index, position),
                             policy.bias_row(round, row.index, round.slot_after(row.previous)),
                             policy.skips_nan());
  }
  HostProposal proposal{};
  proposal.fill(row.stand_in());
  return proposal;
}

}  // namespace lockstep
