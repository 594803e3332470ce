#pragma once

// The exchange of candidates, for the GPU and the CPU alike. docs/protocol.md argues why it is
// safe. It runs on a Port, which has kSupport lanes (a warp's threads, or a loop) and offers:
//
//   PerLane<T>              one T for each lane
//   each(f), all(f), any(f) f(lane) on every lane
//   reversed(values)        each lane gets the value of its mirror image
//   load(from), store(to, word)   one whole word, visible to the peer; no order is assumed
//   begin_wait()            an object whose expired() is asked after each poll that failed
//   give_up(stall)          notes that a wait expired, which ends this rank's other waits too

#include <cstddef>
#include <cstdint>

#include "kernels/candidate.hpp"

namespace lockstep {

/// From the top: two bits of kind, the low bits of the epoch as a tag, and a candidate. A word
/// proves its own freshness, so there is no flag, fence or acknowledgement.
using Word = std::uint64_t;

inline constexpr int kTagBits = 62 - kCandidateBits;
inline constexpr std::uint64_t kTagMask = (std::uint64_t{1} << kTagBits) - 1;
/// Set in every word that holds a candidate, so that zeroed memory matches no epoch.
inline constexpr Word kSent = Word{1} << 62;
/// Tells the peer that this row will not exchange again. It holds for any epoch.
inline constexpr Word kFarewell = Word{2} << 62;

LOCKSTEP_HD constexpr Word seal(Candidate candidate, std::uint64_t epoch) {
  return kSent | ((epoch & kTagMask) << kCandidateBits) | candidate;
}

LOCKSTEP_HD constexpr Candidate unseal(Word word) { return word & kInvalidCandidate; }

LOCKSTEP_HD constexpr bool is_from(Word word, std::uint64_t epoch) {
  return word - unseal(word) == seal(kNoCandidate, epoch);
}

/// The epoch nearest to `near` that the word could be from; 0 for a slot never written.
LOCKSTEP_HD constexpr std::uint64_t epoch_in(Word word, std::uint64_t near) {
  if ((word & kSent) == 0) return 0;
  const std::uint64_t ahead = ((word >> kCandidateBits) - near) & kTagMask;
  return near + ahead - (ahead > kTagMask / 2 ? kTagMask + 1 : 0);
}

inline constexpr int kSlots = 2;

/// Two arrays of [batch, kSlots, kSupport] words. Epochs use the slots in turn.
struct Mailboxes {
  Word* inbox = nullptr;   ///< Only the peer writes it, and only this rank reads it.
  Word* outbox = nullptr;  ///< The peer's inbox, or a buffer that a link copies there.
  bool carried = false;    ///< A link copies between post() and collect(): waiting is no use.
};

LOCKSTEP_HD constexpr std::size_t mailbox_words(int batch) {
  return static_cast<std::size_t>(batch) * kSlots * kSupport;
}

LOCKSTEP_HD constexpr Word* slot_in(Word* box, int row, std::uint64_t epoch) {
  return box + mailbox_words(row) + epoch % kSlots * kSupport;
}

/// Where an epoch's words go, and how they are known.
struct SoundWire {
  LOCKSTEP_HD static Word* slot(Word* box, int row, std::uint64_t epoch) {
    return slot_in(box, row, epoch);
  }
  LOCKSTEP_HD static bool accepts(Word word, int /*lane*/, std::uint64_t epoch) {
    return is_from(word, epoch);
  }
};

/// The first wait of a rank that ran out. All 0 until then.
struct Stall {
  static constexpr std::uint64_t kForPeer = 1;
  static constexpr std::uint64_t kForOwnBlocks = 2;

  std::uint64_t kind = 0;
  std::uint64_t row = 0;
  std::uint64_t awaited = 0;  ///< An epoch.
  std::uint64_t seen = 0;     ///< The epoch whose word lay in the slot.
};

/// What bounds a wait.
struct Patience {
  std::uint64_t nanoseconds = 0;
  const std::uint32_t* abort = nullptr;  ///< Optional. The host sets it to end all waits.
  Stall* stall = nullptr;
};

template <class Port>
using Proposal = typename Port::template PerLane<Candidate>;

template <class Port, class Wire = SoundWire>
LOCKSTEP_HD void post(Port& port, const Mailboxes& mail, int row, std::uint64_t epoch,
                      const Proposal<Port>& mine, Wire wire = {}) {
  Word* slot = wire.slot(mail.outbox, row, epoch);
  port.each([&](int lane) { port.store(slot + lane, seal(mine[lane], epoch)); });
}

/// Waits for the peer's proposal of this epoch. False if it will not come.
template <class Port, class Wire = SoundWire>
LOCKSTEP_HD bool collect(Port& port, const Mailboxes& mail, int row, std::uint64_t epoch,
                         Proposal<Port>& theirs, Wire wire = {}) {
  const Word* slot = wire.slot(mail.inbox, row, epoch);
  typename Port::template PerLane<Word> words;
  auto wait = port.begin_wait();
  // The last look comes after the wait has expired. A rank that was itself held up finds the
  // words there, and does not blame its peer.
  for (bool is_last_look = mail.carried;; is_last_look = wait.expired()) {
    port.each([&](int lane) { words[lane] = port.load(slot + lane); });
    if (port.all([&](int lane) { return wire.accepts(words[lane], lane, epoch); })) break;
    if (port.any([&](int lane) { return words[lane] == kFarewell; })) return false;
    if (!is_last_look) continue;
    port.each([&](int lane) {
      if (wire.accepts(words[lane], lane, epoch)) return;
      port.give_up(
          {Stall::kForPeer, static_cast<std::uint64_t>(row), epoch, epoch_in(words[lane], epoch)});
    });
    return false;
  }
  port.each([&](int lane) { theirs[lane] = unseal(words[lane]); });
  return true;
}

/// Spares the peer its timeout. The row must never post again.
template <class Port>
LOCKSTEP_HD void say_farewell(Port& port, const Mailboxes& mail, int row) {
  for (int slot = 0; slot < kSlots; ++slot) {
    port.each([&](int lane) { port.store(slot_in(mail.outbox, row, slot) + lane, kFarewell); });
  }
}

}  // namespace lockstep
