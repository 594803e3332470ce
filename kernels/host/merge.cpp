#include "kernels/host/selector.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/faults/faulty_policy.hpp"

namespace lockstep {
namespace {

using Tickets = std::array<std::uint32_t, kSupport>;

/// The best kSupport of two sorted lists are the winners of pairing one with the other's reverse.
HostProposal best_of_both(const HostProposal& mine, const HostProposal& theirs) {
  HostProposal support{};
  for (int place = 0; place < kSupport; ++place) {
    support[place] = std::max(mine[place], theirs[kSupport - 1 - place]);
  }
  return support;
}

Tickets share_tickets(const auto& policy, const HostProposal& support, std::size_t best,
                      float scale) {
  Tickets tickets{};
  const float best_score = score_of(level_in(support[best]));
  std::ranges::transform(support, tickets.begin(), [&](Candidate candidate) {
    return weight_of(best_score, score_of(level_in(candidate)), scale);
  });
  const auto total = std::accumulate(tickets.begin(), tickets.end(), std::uint64_t{0});
  for (std::size_t place = 0; place < kSupport; ++place)
    tickets[place] = policy.tickets([=] { return (place ^ 1) == best; }, tickets[place], total);
  tickets[best] += kTickets - std::accumulate(tickets.begin(), tickets.end(), 0U);
  return tickets;
}

std::size_t holder_of(std::uint32_t ticket, const Tickets& tickets) {
  std::size_t place = 0;
  for (; ticket >= tickets[place]; ++place) ticket -= tickets[place];
  return place;
}

}  // namespace

template <class AnyPolicy>
void merge_on_host(const AnyPolicy& policy, const Round& round, Row& row, int position,
                   const HostProposal& mine, const HostProposal& theirs) {
  HostProposal support = best_of_both(mine, theirs);
  const auto id_of = [](Candidate candidate) { return id_in(candidate); };
  std::ranges::sort(support, {}, id_of);
  const auto best = static_cast<std::size_t>(std::ranges::max_element(support) - support.begin());
  row.settle(level_in(support[best]));

  const std::size_t cell = round.shape.cell(row.index, position);
  std::int32_t* ids = round.outputs.ids + cell * kSupport;
  Tickets tickets{};
  int token = 0;
  if (row.is_healthy()) {
    std::size_t chosen = best;
    if (!row.is_greedy()) {
      tickets = share_tickets(policy, support, best, row.scale);
      chosen = holder_of(policy.draw(row.keys, position), tickets);
    }
    token = id_in(support[chosen]);
    std::ranges::transform(support, ids, id_of);
  } else {
    std::fill_n(ids, kSupport, 0);
  }
  std::ranges::transform(tickets, round.outputs.q + cell * kSupport, probability_of);
  round.outputs.tokens[cell] = token;
  round.outputs.error[cell] = row.error();
  row.previous = round.bounded(token);
}

template void merge_on_host(const Policy&, const Round&, Row&, int, const HostProposal&,
                            const HostProposal&);
template void merge_on_host(const FaultyPolicy&, const Round&, Row&, int, const HostProposal&,
                            const HostProposal&);

}  // namespace lockstep
