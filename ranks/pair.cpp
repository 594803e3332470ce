#include "ranks/pair.hpp"

#include <fmt/format.h>

#include <array>
#include <climits>
#include <exception>

#include "base/clock.hpp"
#include "base/error.hpp"

namespace lockstep {

std::string mpi_library_name() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string whole = text.data();
  return whole.substr(0, whole.find_first_of(",\n"));
}

Pair::Pair(Pulse& pulse) : pulse_(&pulse) {
  const WaitingForPeer waiting(pulse);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  int size = 0;
  MPI_Comm_size(communicator_, &size);
  if (size != 2) {
    throw UsageError(fmt::format("a pair is two ranks, not {}; use mpirun -np 2", size));
  }
  MPI_Comm_rank(communicator_, &rank_);

  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &size);
  MPI_Comm_free(&host);
  on_one_host_ = size == 2;
}

Pair::~Pair() {
  if (std::uncaught_exceptions() > 0) return;
  const WaitingForPeer waiting(*pulse_);
  MPI_Finalize();
}

void Pair::barrier() const { transfer({}, {}); }

std::vector<std::byte> Pair::swap_bytes(std::span<const std::byte> mine, Topic topic) const {
  std::vector<std::byte> theirs(swap_value(mine.size(), topic));
  transfer(mine, theirs, topic);
  return theirs;
}

std::string Pair::swap_text(std::string_view mine) const {
  std::string theirs(swap_value(mine.size()), '\0');
  transfer(std::as_bytes(std::span(mine)), std::as_writable_bytes(std::span(theirs)));
  return theirs;
}

void Pair::transfer(std::span<const std::byte> mine, std::span<std::byte> theirs,
                    Topic topic) const {
  if (mine.size() > INT_MAX || theirs.size() > INT_MAX) {
    throw UsageError("a window is too large for one MPI message; lower --drain-every");
  }
  const WaitingForPeer waiting(*pulse_);
  const auto tag = static_cast<int>(topic);
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(theirs.data(), static_cast<int>(theirs.size()), MPI_BYTE, peer(), tag, communicator_,
            requests.data());
  MPI_Isend(mine.data(), static_cast<int>(mine.size()), MPI_BYTE, peer(), tag, communicator_,
            &requests[1]);
  // MPI's own wait spins, which costs a busy peer its core where there are few.
  for (const Backoff backoff;; backoff.pause()) {
    int done = 0;
    MPI_Testall(2, requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) return;
    // A drafter's set-up counts as in flight, so no signal ends it.
    if (topic == Topic::drafter && pulse_->aborted()) throw UsageError("the run was ended");
  }
}

}  // namespace lockstep
