#include "ranks/pair.hpp"

#include <array>
#include <climits>
#include <exception>
#include <numeric>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "base/error.hpp"
#include "ranks/host/backing_folder.hpp"

namespace lockstep {

std::string mpi_library_name() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string whole = text.data();
  return whole.substr(0, whole.find_first_of(",\n"));
}

bool Pair::has_started_mpi() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

Pair::Pair(Pulse& pulse) : pulse_(&pulse) {
  const BackingFolder folder = BackingFolder::for_messages();
  if (environment_variable("OMPI_COMM_WORLD_LOCAL_SIZE", "1") != "1" &&
      folder.is_too_small_for(BackingFolder::kMessageBytes)) {
    folder.refuse(BackingFolder::kMessageBytes, "MPI's messages");
  }
  const WaitingForJob waiting(pulse);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  int size = 0;
  MPI_Comm_size(communicator_, &size);
  if (size % 2 != 0) throw UsageError("MPI has an odd number of ranks; use mpirun -np 2");
  int in_job = 0;
  MPI_Comm_rank(communicator_, &in_job);
  rank_ = in_job % 2;
  index_ = in_job / 2;
  count_ = size / 2;
  if (count_ > 1) MPI_Comm_split(MPI_COMM_WORLD, index_, rank_, &communicator_);

  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &size);
  MPI_Comm_free(&host);
  on_one_host_ = size == 2;
}

Pair::~Pair() {
  if (std::uncaught_exceptions() > 0) return;
  // A rank that is ended inside MPI_Finalize, because another has failed, can leave `mpirun`
  // deadlocked or crashed (Open MPI 4.1). So none goes in before all have come this far.
  static_cast<void>(gather_from_job(""));
  const WaitingForJob waiting(*pulse_);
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

std::vector<std::string> Pair::gather_from_pair(std::string_view mine) const {
  std::vector<std::string> texts(2);
  texts[rank_] = mine;
  texts[peer()] = swap_text(mine);
  return texts;
}

std::vector<std::string> Pair::gather_from_job(std::string_view mine) const {
  const WaitingForJob waiting(*pulse_);
  MPI_Request request = MPI_REQUEST_NULL;
  const auto finish = [&request] {
    int done = 0;
    for (const Backoff backoff; done == 0; backoff.pause())
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  };
  const auto size = static_cast<int>(mine.size());
  std::vector<int> sizes(std::size_t{2} * count_);
  MPI_Iallgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD, &request);
  finish();

  std::vector<int> starts(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  std::string all(starts.back() + sizes.back(), '\0');
  MPI_Iallgatherv(mine.data(), size, MPI_BYTE, all.data(), sizes.data(), starts.data(), MPI_BYTE,
                  MPI_COMM_WORLD, &request);
  finish();

  std::vector<std::string> texts(sizes.size());
  for (std::size_t rank = 0; rank < texts.size(); ++rank)
    texts[rank] = all.substr(starts[rank], sizes[rank]);
  return texts;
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
