#pragma once

#include <cstdint>

#include "kernels/row.hpp"

namespace lockstep {

/// The steps that the GPU's and the CPU's selector leave to a policy. This one is the contract's,
/// and compiles to nothing more than the steps. The only other is in faults/.
template <int kPeers>
struct PolicyFor {
  LOCKSTEP_HD static SoundWire<kPeers> wire() { return {}; }
  LOCKSTEP_HD static Row load(const Round& round, int index, int position) {
    return load_row(round, index, position);
  }
  LOCKSTEP_HD static int live_rows(const Round& round) { return *round.inputs.live_rows; }
  LOCKSTEP_HD static const Bf16* bias_row(const Round& round, int row, int slot) {
    return round.bias_row(row, slot);
  }
  /// Whether NaN scores count as -inf.
  LOCKSTEP_HD static constexpr bool skips_nan() { return false; }

  template <class Port>
  LOCKSTEP_HD static void send(Port& port, const Round& round, const Row& row, int /*position*/,
                               Proposal<Port>& mine) {
    if (!row.cut_off) post(port, round.mail, row.index, row.epoch, mine, wire());
  }
  template <class Port>
  LOCKSTEP_HD static void receive(Port& port, const Round& round, Row& row, int /*position*/,
                                  Proposal<Port>& /*mine*/, Proposal<Port>& theirs) {
    lockstep::receive(port, round, row, theirs, wire());
  }

  /// `is_beside_best()` holds for one candidate, which is not the best.
  LOCKSTEP_HD static std::uint32_t tickets(const auto& /*is_beside_best*/, std::uint32_t weight,
                                           std::uint64_t total) {
    return tickets_for(weight, total);
  }
  LOCKSTEP_HD static std::uint32_t draw(const Keys& keys, int position) {
    return winning_ticket(keys, position);
  }
  /// Whether the block that leads a row counts itself out.
  LOCKSTEP_HD static constexpr bool retires(int /*row*/) { return true; }
};

using Policy = PolicyFor<kAnyPeers>;

}  // namespace lockstep
