#include "ranks/host/shared_window.hpp"

#include <fmt/format.h>

#include <exception>

#include "base/error.hpp"

namespace lockstep {

SharedWindow::SharedWindow(const Pair& pair) : pair_(&pair) {
  if (!pair.on_one_host()) {
    throw MachineError("the peer link needs both ranks on one host; use --link mpi");
  }
  pair.barrier();
  const WaitingForPeer waiting(pair.pulse());
  MPI_Comm_set_errhandler(pair.communicator(), MPI_ERRORS_RETURN);
  const int status = MPI_Win_allocate_shared(kArenaBytes, 1, MPI_INFO_NULL, pair.communicator(),
                                             &arena_.local, &window_);
  MPI_Comm_set_errhandler(pair.communicator(), MPI_ERRORS_ARE_FATAL);
  if (status != MPI_SUCCESS) {
    throw MachineError(fmt::format(
        "MPI cannot allocate {} MiB of shared memory for the peer link; `lockstep doctor` says how "
        "to make room, and --link mpi needs none",
        2 * (kArenaBytes >> 20)));
  }
  MPI_Aint bytes = 0;
  int unit = 0;
  MPI_Win_shared_query(window_, pair.peer(), &bytes, &unit, &arena_.remote);
  arena_.bytes = kArenaBytes;
}

SharedWindow::~SharedWindow() {
  if (std::uncaught_exceptions() > 0) return;  // The peer would not join in.
  const WaitingForPeer waiting(pair_->pulse());
  MPI_Win_free(&window_);
}

}  // namespace lockstep
