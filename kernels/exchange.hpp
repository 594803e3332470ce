#pragma once

// The exchange of candidates, for the GPU and the CPU alike. At each position of each row, a rank
// sends its shard's best to every peer, and takes the best of all. Candidates have one total order,
// so the result depends neither on the number of ranks nor on the order of the merges.
//
// Two slots are enough. Rank A writes epoch e + 2 only after it has read e + 1 from every peer B,
// which sent that after it had read all of e from A. A rank writes to all its peers before it waits
// for any, so no wait is part of a cycle. This holds only while the ranks meet at every epoch, so
// padding and invalid rows exchange too. A slot is rewritten every second epoch, so its old tag
// never comes round again. tests/kernels/interleaving_test.cpp tries every schedule.
//
// Words move by plain aligned loads and stores, since PCIe peers have no atomics. That a word
// arrives whole is an assumption, which the check `link` tests on every directed link.
//
// It runs on a Port, which has kSupport lanes (a warp's threads, or a loop) and offers:
//
//   PerLane<T>              one T for each lane
//   each(f), all(f), any(f) f(lane) on every lane
//   reversed(values)        each lane gets the value of its mirror image
//   best_of(lists)          the best of some lists, each of which has lower ids than the next
//   load(from), store(to, word)   one whole word, visible to every rank; no order is assumed
//   begin_wait()            an object whose expired() is asked after each poll that failed
//   give_up(stall)          notes that a wait expired, which ends this rank's other waits too

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/ranks.hpp"
#include "kernels/candidate.hpp"

namespace lockstep {

/// From the top: two bits of kind, the low bits of the epoch as a tag, and a candidate. A word
/// proves its own freshness, so there is no flag, fence or acknowledgement.
using Word = std::uint64_t;

inline constexpr int kTagBits = 62 - kCandidateBits;
inline constexpr std::uint64_t kTagMask = (std::uint64_t{1} << kTagBits) - 1;
/// Set in every word that holds a candidate, so that zeroed memory matches no epoch.
inline constexpr Word kSent = Word{1} << 62;
/// Tells the other ranks that this row will not exchange again. It holds for any epoch.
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

inline constexpr int kMaxPeers = kMaxRanks - 1;

/// A peer is any other rank. A rank numbers its peers from 0, in the order of their ranks.
LOCKSTEP_HD constexpr int peer_number(int own_rank, int rank) {
  return rank > own_rank ? rank - 1 : rank;
}

/// A rank's ways to and from its peers. Each box is [batch, kSlots, kSupport] words, and epochs use
/// the slots in turn.
struct Mailboxes {
  struct WithPeer {
    Word* inbox = nullptr;   ///< Only the peer writes it, and only this rank reads it.
    Word* outbox = nullptr;  ///< The peer's inbox for this rank.
  };

  int rank = 0;
  int peers = 0;
  /// There is one outbox, the first, which a link copies to all between post() and collect().
  /// Waiting is then no use.
  bool carried = false;
  std::array<WithPeer, kMaxPeers> with{};

  [[nodiscard]] LOCKSTEP_HD int outboxes() const { return carried ? 1 : peers; }
  [[nodiscard]] LOCKSTEP_HD int rank_of(int peer) const { return peer < rank ? peer : peer + 1; }
};

LOCKSTEP_HD constexpr std::size_t mailbox_words(int batch) {
  return static_cast<std::size_t>(batch) * kSlots * kSupport;
}

/// Of a slot's first word, in any box.
LOCKSTEP_HD constexpr unsigned slot_index(int row, std::uint64_t epoch) {
  return (row * kSlots + static_cast<unsigned>(epoch % kSlots)) * kSupport;
}

inline constexpr int kAnyPeers = 0;

/// Where an epoch's words go, and how they are known. Code that is compiled for one number of peers
/// has no branch on it, and must be given mailboxes that have so many and are not carried.
template <int kFixedPeers = kAnyPeers>
struct SoundWire {
  static constexpr int kPeers = kFixedPeers;

  LOCKSTEP_HD static unsigned slot(int row, std::uint64_t epoch) { return slot_index(row, epoch); }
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
  std::uint64_t sender = 0;   ///< The rank that was awaited; one of them, if there were several.
};

/// What bounds a wait.
struct Patience {
  std::uint64_t nanoseconds = 0;
  const std::uint32_t* abort = nullptr;  ///< Optional. The host sets it to end all waits.
  Stall* stall = nullptr;
};

template <class Port>
using Proposal = typename Port::template PerLane<Candidate>;

template <class Port, class Wire = SoundWire<>>
LOCKSTEP_HD void post(Port& port, const Mailboxes& mail, int row, std::uint64_t epoch,
                      const Proposal<Port>& mine, Wire wire = {}) {
  const int outboxes = Wire::kPeers == kAnyPeers ? mail.outboxes() : Wire::kPeers;
  port.each([&](int lane) {
    const Word word = seal(mine[lane], epoch);
    LOCKSTEP_GPU_PRAGMA("unroll")
    for (int peer = 0; peer < kMaxPeers; ++peer) {
      if (peer == outboxes) break;
      port.store(mail.with[peer].outbox + (wire.slot(row, epoch) + lane), word);
    }
  });
}

/// Waits for the proposals of up to `kCount` peers from `first` on, and gives the best of them. All
/// loads of a poll are in flight together. False if a proposal will not come.
template <int kCount, class Port, class Wire>
LOCKSTEP_HD bool collect_from(Port& port, const Mailboxes& mail, int first, int row,
                              std::uint64_t epoch, Proposal<Port>& best, Wire wire) {
  std::array<typename Port::template PerLane<Word>, kCount> words;
  const auto each_word = [&](int lane, const auto& action) {
    LOCKSTEP_GPU_PRAGMA("unroll")
    for (int at = kCount - 1; at >= 0; --at) action(first + at, words[at][lane]);
  };
  const auto any_word = [&](const auto& test) {
    return port.any([&](int lane) {
      bool found = false;
      each_word(lane, [&](int /*peer*/, Word word) { found |= test(word, lane); });
      return found;
    });
  };

  auto wait = port.begin_wait();
  // The last look comes after the wait has expired. A rank that was itself held up finds the
  // words there, and does not blame a peer.
  for (bool is_last_look = mail.carried;; is_last_look = wait.expired()) {
    port.each([&](int lane) {
      each_word(lane, [&](int peer, Word& word) {
        word = Wire::kPeers != kAnyPeers || peer == first || peer < mail.peers
                   ? port.load(mail.with[peer].inbox + (wire.slot(row, epoch) + lane))
                   : seal(kNoCandidate, epoch);
      });
    });
    if (!any_word([&](Word word, int lane) { return !wire.accepts(word, lane, epoch); })) break;
    if (any_word([](Word word, int /*lane*/) { return word == kFarewell; })) return false;
    if (!is_last_look) continue;
    port.each([&](int lane) {
      Stall stall{0, static_cast<std::uint64_t>(row), epoch};
      each_word(lane, [&](int peer, Word word) {
        if (wire.accepts(word, lane, epoch)) return;
        stall.kind = Stall::kForPeer;
        stall.seen = word;
        stall.sender = mail.rank_of(peer);
      });
      stall.seen = epoch_in(stall.seen, epoch);
      if (stall.kind != 0) port.give_up(stall);
    });
    return false;
  }
  port.each(
      [&](int lane) { each_word(lane, [](int /*peer*/, Word& word) { word = unseal(word); }); });
  best = port.best_of(words);
  return true;
}

/// Waits for all peers' proposals of this epoch, and gives the best of them, best first. False if
/// one will not come.
template <class Port, class Wire = SoundWire<>>
LOCKSTEP_HD bool collect(Port& port, const Mailboxes& mail, int row, std::uint64_t epoch,
                         Proposal<Port>& theirs, Wire wire = {}) {
  constexpr int kMany = 8;  // As many as a GPU has registers for.
  if constexpr (Wire::kPeers != kAnyPeers)
    return collect_from<Wire::kPeers>(port, mail, 0, row, epoch, theirs, wire);
  if (mail.peers == 1) return collect_from<1>(port, mail, 0, row, epoch, theirs, wire);
  if (mail.peers == 0) return true;

  std::array<Proposal<Port>, 2> lists{};
  LOCKSTEP_GPU_PRAGMA("unroll 1")
  for (int first = 0; first < mail.peers; first += kMany) {
    if (!collect_from<kMany>(port, mail, first, row, epoch, lists[1], wire)) return false;
    lists[0] = first == 0 ? lists[1] : port.best_of(lists);
  }
  theirs = lists[0];
  return true;
}

/// Spares the peers their timeouts. The row must never post again.
template <class Port>
LOCKSTEP_HD void say_farewell(Port& port, const Mailboxes& mail, int row) {
  LOCKSTEP_GPU_PRAGMA("unroll 1")
  for (int at = 0; at < mail.outboxes() * kSlots; ++at) {
    Word* outbox = mail.with[at / kSlots].outbox;
    port.each([&](int lane) { port.store(outbox + (slot_index(row, at) + lane), kFarewell); });
  }
}

}  // namespace lockstep
