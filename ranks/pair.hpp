#pragma once

#include <mpi.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ranks/pulse.hpp"

namespace lockstep {

/// Such as "Open MPI v4.1.6".
std::string mpi_library_name();

/// This process's MPI session, as one of two ranks: MPI ranks 2K and 2K + 1 are pair K.
/// Both must make the same calls in the same order. The waits here have no limit of their own: the
/// supervisor bounds them, through the Pulse.
class Pair {
 public:
  /// A message is never taken for one of another topic.
  enum class Topic { rig, link, drafter };

  static bool has_started_mpi();

  explicit Pair(Pulse& pulse);
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  /// Ends MPI, except during an exception: that would wait for a peer which knows nothing of it.
  ~Pair();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int peer() const { return 1 - rank_; }
  /// Which of the job's pairs this is, and how many there are.
  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] bool on_one_host() const { return on_one_host_; }
  [[nodiscard]] MPI_Comm communicator() const { return communicator_; }
  [[nodiscard]] Pulse& pulse() const { return *pulse_; }

  void barrier() const;

  /// Gives the peer these bytes, and returns the peer's, which may differ in number.
  [[nodiscard]] std::vector<std::byte> swap_bytes(std::span<const std::byte> mine,
                                                  Topic topic = Topic::rig) const;
  [[nodiscard]] std::string swap_text(std::string_view mine) const;

  template <class T>
  [[nodiscard]] T swap_value(const T& mine, Topic topic = Topic::rig) const {
    static_assert(std::is_trivially_copyable_v<T>);
    T theirs{};
    transfer(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(&theirs, 1)),
             topic);
    return theirs;
  }

  /// Both ranks' texts, by rank.
  [[nodiscard]] std::vector<std::string> gather_from_pair(std::string_view mine) const;
  /// Every rank of the job calls it, and gets all their texts, by MPI rank.
  [[nodiscard]] std::vector<std::string> gather_from_job(std::string_view mine) const;

  /// Whether it holds on both ranks.
  [[nodiscard]] bool both(bool mine) const { return swap_value(mine) && mine; }

 private:
  void transfer(std::span<const std::byte> mine, std::span<std::byte> theirs,
                Topic topic = Topic::rig) const;

  Pulse* pulse_;
  MPI_Comm communicator_ = MPI_COMM_WORLD;
  int rank_ = 0;
  int index_ = 0;
  int count_ = 1;
  bool on_one_host_ = false;
};

}  // namespace lockstep
