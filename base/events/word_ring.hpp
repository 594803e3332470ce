#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/hash.hpp"

namespace lockstep {

/// Records of a few words each, in memory that something else owns. Any number of threads push
/// without a lock or a wait, and the newest records overwrite the oldest.
///
/// A record is a stamp, its ticket and its words. The stamp has the length and a checksum, so a
/// reader can trust nothing: the writer may have been lapped, or killed half way.
class WordRing {
 public:
  /// A place in the ring: the count of records before it, above the count of words. Both wrap.
  using Ticket = std::uint64_t;
  using Record = std::span<const std::uint64_t>;

  static constexpr std::size_t kMaxRecordWords = 2048;

  /// The number of words is a power of two, and several times the largest record.
  WordRing(Ticket& head, std::span<std::uint64_t> words) : head_(&head), words_(words) {}

  void push(Record record) const {
    const Ticket ticket = __atomic_fetch_add(head_, step_over(record.size()), __ATOMIC_RELAXED);
    const WordRing ring = *this;  // Or each store would make the compiler load the members anew.
    std::uint64_t sum = ticket;
    __atomic_store_n(&ring.at(ticket + 1), ticket, __ATOMIC_RELAXED);
    for (std::size_t index = 0; index < record.size(); ++index) {
      const std::uint64_t word = record[index];
      __atomic_store_n(&ring.at(ticket + kHeadWords + index), word, __ATOMIC_RELAXED);
      sum = add_to_sum(sum, word);
    }
    __atomic_store_n(&ring.at(ticket), stamp_of(sum, record.size()), __ATOMIC_RELEASE);
    // The next atomic addition waits for these stores, so the ones to come must not miss the cache.
    for (const int words_ahead : {64, 72, 80})
      __builtin_prefetch(&ring.at(ticket + words_ahead), 1);
  }

  /// Whether an unfinished record will yet be finished.
  enum class Writers { living, gone };

  /// Visits the records from `cursor` on, and moves it past them. Returns how many were lost.
  std::uint64_t read(Ticket& cursor, Writers writers,
                     const std::function<void(Record)>& visit) const;

 private:
  static constexpr int kPlaceBits = 36;
  static constexpr int kLengthBits = 16;
  static constexpr std::size_t kHeadWords = 2;

  static constexpr Ticket step_over(std::size_t words) {
    return (Ticket{1} << kPlaceBits) + kHeadWords + words;
  }
  static constexpr std::uint64_t add_to_sum(std::uint64_t sum, std::uint64_t word) {
    return std::rotl(sum, 7) + word;
  }
  static constexpr std::uint64_t stamp_of(std::uint64_t sum, std::size_t words) {
    return mix64(sum) << kLengthBits | words;
  }
  static constexpr std::uint64_t words_between(Ticket from, Ticket to) {
    return (to - from) & ((Ticket{1} << kPlaceBits) - 1);
  }

  [[nodiscard]] std::uint64_t& at(Ticket place) const {
    return words_[place & (words_.size() - 1)];
  }
  /// Copies the whole record that begins at a place, if one does, and makes the place its ticket.
  bool copy_record(Ticket& place, std::vector<std::uint64_t>& record) const;

  Ticket* head_;
  std::span<std::uint64_t> words_;
};

}  // namespace lockstep
