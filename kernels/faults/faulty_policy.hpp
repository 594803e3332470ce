#pragma once

#include <cstdint>

#include "kernels/faults/faulty_wire.hpp"
#include "kernels/policy.hpp"

namespace lockstep {

/// A Policy with one rank's part of a planted fault, and with jitter. It is one instantiation,
/// switched at run time.
struct FaultyPolicy {
  FaultKind kind = FaultKind::none;
  std::uint64_t first_round = 0;
  std::uint64_t first_epoch = 0;
  int sender = 0;  ///< These are the two ends of a corrupt link, and both have the fault.
  int receiver = 0;
  Jitter jitter;
  const std::uint64_t* round_number = nullptr;  ///< In device memory, as is the next.
  const std::uint32_t* is_armed = nullptr;      ///< 0 during the warm-up.

  [[nodiscard]] LOCKSTEP_HD FaultyWire wire() const { return {has(kind) ? kind : FaultKind::none}; }

  /// What is frozen has the value that a capture on dummy inputs would have seen.
  [[nodiscard]] LOCKSTEP_HD Row load(const Round& round, int index, int position) const {
    Row row = load_row(round, index, position);
    if (has(FaultKind::frozen_epoch)) row.epoch = first_epoch + position;
    if (has(FaultKind::frozen_rng)) row.keys.round = row.keys.first_position = 0;
    if (has(FaultKind::frozen_temperature)) row.scale = scale_for(1);
    if (has(FaultKind::padding_row)) row.live = true;
    return row;
  }

  [[nodiscard]] LOCKSTEP_HD int live_rows(const Round& round) const {
    return has(FaultKind::padding_row) ? kMaxBatch : *round.inputs.live_rows;
  }

  [[nodiscard]] LOCKSTEP_HD const Bf16* bias_row(const Round& round, int row, int slot) const {
    return round.bias_row(row, slot > 0 && has(FaultKind::stale_cache) ? slot - 1 : slot);
  }

  [[nodiscard]] LOCKSTEP_HD bool skips_nan() const { return has(FaultKind::nan_hidden); }

  template <class Port>
  LOCKSTEP_HD void send(Port& port, const Round& round, const Row& row, int position,
                        Proposal<Port>& mine) const {
    if (has(FaultKind::no_shard_offset)) {
      port.each([&](int lane) {
        if (!is_valid_best(level_in(mine[lane]))) return;
        mine[lane] = make_candidate(level_in(mine[lane]), id_in(mine[lane]) - round.shard.first);
      });
    }
    spin_for(delay(JitterPoint::before_post, row, position));
    const Mailboxes& mail = round.mail;
    if (position == 0 && has(FaultKind::late_reset)) {
      for (int peer = 0; peer < mail.peers; ++peer) {
        Word* slot = mail.with[peer].inbox + slot_index(row.index, row.epoch);
        port.each([&](int lane) { port.store(slot + lane, 0); });
      }
    }
    if (row.cut_off || strikes(FaultKind::lost_message, row.index, position)) return;
    FaultyPort<Port> faulty{port, delay(JitterPoint::within_post, row, position)};
    if (!mail.carried && mail.rank == sender &&
        strikes(FaultKind::corrupt_link, row.index, position)) {
      Word* outbox = mail.with[peer_number(sender, receiver)].outbox;
      faulty.corrupt_place = outbox + slot_index(row.index, row.epoch);
      faulty.corrupt_word = seal(false_best(port, mine), row.epoch);
    }
    post(faulty, mail, row.index, row.epoch, mine, wire());
  }

  template <class Port>
  LOCKSTEP_HD void receive(Port& port, const Round& round, Row& row, int position,
                           Proposal<Port>& mine, Proposal<Port>& theirs) const {
    spin_for(delay(JitterPoint::before_collect, row, position));
    const Mailboxes& mail = round.mail;
    // An all-gather gives every rank the same bytes, so there the word changes as it arrives.
    if (mail.carried && mail.rank == receiver &&
        strikes(FaultKind::corrupt_link, row.index, position)) {
      Word* slot =
          mail.with[peer_number(receiver, sender)].inbox + slot_index(row.index, row.epoch);
      Proposal<Port> sent;
      port.each([&](int lane) { sent[lane] = unseal(port.load(slot + lane)); });
      const Word word = seal(false_best(port, sent), row.epoch);
      port.each([&](int lane) {
        if (lane == 0) port.store(slot, word);
      });
    }
    lockstep::receive(port, round, row, theirs, wire());
    if (strikes(FaultKind::payload_bitflip, row.index, position)) {
      port.each([&](int lane) { theirs[lane] ^= lane == 0 ? 1 : 0; });
    }
    if (has(FaultKind::tie_own_shard) && !row.cut_off) merge_by_score_alone(port, mine, theirs);
  }

  [[nodiscard]] LOCKSTEP_HD std::uint32_t tickets(const auto& is_beside_best, std::uint32_t weight,
                                                  std::uint64_t total) const {
    return tickets_for(weight, total) + (has(FaultKind::q_rounding) && is_beside_best() ? 1 : 0);
  }

  /// The square of a uniform number is not uniform.
  [[nodiscard]] LOCKSTEP_HD std::uint32_t draw(const Keys& keys, int position) const {
    const std::uint32_t ticket = winning_ticket(keys, position);
    return has(FaultKind::draw_off_q) ? multiply_high(ticket << 8, ticket) : ticket;
  }

  [[nodiscard]] LOCKSTEP_HD bool retires(int row) const {
    return !strikes(FaultKind::unretired_block, row, 0);
  }

 private:
  /// From its round on.
  [[nodiscard]] LOCKSTEP_HD bool has(FaultKind fault) const {
    return kind == fault && *is_armed != 0 && *round_number >= first_round;
  }

  /// Once: in its round, at the first place of the first row.
  [[nodiscard]] LOCKSTEP_HD bool strikes(FaultKind fault, int row, int place) const {
    return has(fault) && *round_number == first_round && row == 0 && place == 0;
  }

  [[nodiscard]] LOCKSTEP_HD std::uint64_t delay(JitterPoint point, const Row& row,
                                                int position) const {
    return jitter.delay(point, *round_number, row.index, position);
  }

  /// For the first lane: the proposal's last id with the highest valid score, so that it enters any
  /// support. A shard too narrow to fill a proposal keeps its best id.
  template <class Port>
  LOCKSTEP_HD static Candidate false_best(Port& port, const Proposal<Port>& proposal) {
    const Candidate last = port.reversed(proposal)[0];
    return make_candidate(kInvalidLevel - 1, id_in(last == kNoCandidate ? proposal[0] : last));
  }

  /// Drops the losers of the pairing that the merge makes, with a tie going to `mine`.
  template <class Port>
  LOCKSTEP_HD static void merge_by_score_alone(Port& port, Proposal<Port>& mine,
                                               Proposal<Port>& theirs) {
    const Proposal<Port> my_rivals = port.reversed(theirs);
    const Proposal<Port> their_rivals = port.reversed(mine);
    port.each([&](int lane) {
      if (level_in(mine[lane]) < level_in(my_rivals[lane])) mine[lane] = kNoCandidate;
      if (level_in(theirs[lane]) <= level_in(their_rivals[lane])) theirs[lane] = kNoCandidate;
    });
  }
};

}  // namespace lockstep
