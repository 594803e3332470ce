#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// What `mpirun` has told this process, before MPI has started.
struct Job {
  int rank = 0;  ///< Among all the job's.
  int size = 0;
  bool on_one_host = false;
  std::string key;  ///< The same for the ranks of a job, and for no other job.
  /// Whether a person watches. The ranks' own output always looks like a terminal.
  bool has_terminal = false;

  [[nodiscard]] int pair() const { return rank / 2; }
  [[nodiscard]] int pairs() const { return size / 2; }
  /// Whether it is more than one pair on one host.
  [[nodiscard]] bool is_cluster() const { return size > 2 || !on_one_host; }

  /// Empty for a process that `mpirun` did not start.
  static std::optional<Job> from_environment();
};

/// What has started this process as one of several, if that was not Open MPI. Otherwise empty.
std::string_view foreign_launcher();

/// Replaces this process by `mpirun`, with two of itself. Throws MachineError if it can't.
[[noreturn]] void become_mpirun(std::span<char* const> arguments);

/// Chooses what the user has left to Open MPI's defaults. Call it before MPI starts, in the child
/// of `mpirun`.
void tune_mpi(const Job& job);

/// Open MPI's shared-memory files that this process has mapped. MPI_Finalize or else `mpirun`
/// removes them, so they stay if both are cut short.
std::vector<std::string> mpi_segment_files();

}  // namespace lockstep
