#include "ranks/host/shared_window.hpp"

#include <exception>

#include "base/error.hpp"
#include "ranks/host/backing_folder.hpp"

namespace lockstep {

SharedWindow::SharedWindow(const Pair& pair) : pair_(&pair) {
  if (!pair.on_one_host()) {
    throw MachineError("the peer link needs both ranks on one host; use --link mpi");
  }
  const BackingFolder folder = BackingFolder::for_windows();
  if (!pair.both(!folder.is_too_small_for(2 * kArenaBytes)))
    folder.refuse(2 * kArenaBytes, "the peer link");
  const WaitingForPeer waiting(pair.pulse());
  MPI_Win_allocate_shared(kArenaBytes, 1, MPI_INFO_NULL, pair.communicator(), &arena_.local,
                          &window_);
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
