#include "launch/cluster/joining.hpp"

#include "launch/mpirun.hpp"
#include "rig/share.hpp"

namespace lockstep {

void join_cluster(const Pair& pair, SupervisorLine& supervisor) {
  const auto of_first = [&pair](const std::string& mine) {
    return pair.gather_from_job(mine).front();
  };
  std::error_code ignored;  // Whoever writes there has better words for it.
  const std::string invitation = of_first(supervisor.invitation);
  const std::filesystem::path run =
      of_first(std::filesystem::absolute(supervisor.run_folder, ignored));
  supervisor.run_id = of_first(supervisor.run_id);
  const std::filesystem::path folder = pair_folder_in(run, pair.index(), pair.count());
  if (pair.rank() == 0) {
    supervisor.run_folder = folder;
    std::filesystem::create_directories(folder, ignored);
  }
  supervisor.joined(invitation, folder);
}

Result join_even_on_error(const RankMain& main, SupervisorLine& supervisor) {
  try {
    return main(supervisor);
  } catch (const std::exception&) {
    if (Pair::has_started_mpi()) throw;
    const Pair pair(supervisor.pulse());
    supervisor.remove_afterwards(mpi_segment_files());
    join_cluster(pair, supervisor);
    throw;
  }
}

}  // namespace lockstep
