#include "launch/mpirun.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "launch/embedding.hpp"
#include "launch/process.hpp"

namespace lockstep {
namespace {

int number_in(const char* name) {
  return static_cast<int>(std::strtol(environment_variable(name).c_str(), nullptr, 10));
}

void set_unless_given(const char* name, const char* value) {
  ::setenv(name, value, /*overwrite=*/0);
}

bool parent_has_terminal() {
  std::error_code ignored;
  const std::string output =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/1", ::getppid()), ignored);
  return output.starts_with("/dev/pts/") || output.starts_with("/dev/tty");
}

/// By default `mpirun` gives each of two ranks one core. NCCL's proxy thread then competes with
/// the rank's own, which makes a gather a hundred times slower, and the oracle has no threads.
void undo_default_binding() {
  const bool asked_for = !environment_variable("OMPI_MCA_hwloc_base_binding_policy").empty() ||
                         !environment_variable("OMPI_MCA_rmaps_base_mapping_policy").empty() ||
                         !environment_variable("OMPI_MCA_hwloc_base_cpu_list").empty() ||
                         !environment_variable("OMPI_MCA_orte_rankfile").empty();
  cpu_set_t launchers;
  if (asked_for || ::sched_getaffinity(::getppid(), sizeof(launchers), &launchers) != 0) return;
  ::sched_setaffinity(0, sizeof(launchers), &launchers);
}

}  // namespace

std::optional<Job> Job::from_environment() {
  if (environment_variable("OMPI_COMM_WORLD_SIZE").empty()) return std::nullopt;
  const std::string identity =
      fmt::format("{} {} {} {}", ::getuid(), environment_variable("PMIX_NAMESPACE"),
                  environment_variable("PMIX_SERVER_URI21"),
                  environment_variable("OMPI_MCA_orte_precondition_transports"));
  const int size = number_in("OMPI_COMM_WORLD_SIZE");
  return Job{.rank = number_in("OMPI_COMM_WORLD_RANK"),
             .size = size,
             .on_one_host = number_in("OMPI_COMM_WORLD_LOCAL_SIZE") == size,
             .key = fmt::format("{:016x}", fingerprint(std::as_bytes(std::span(identity)))),
             .has_terminal = parent_has_terminal()};
}

std::string_view foreign_launcher() {
  if (number_in("SLURM_STEP_NUM_TASKS") > 1) return "srun";
  return number_in("PMI_SIZE") > 1 ? "another MPI's launcher" : "";
}

void become_mpirun(std::span<char* const> arguments) {
  set_unless_given("OMPI_ALLOW_RUN_AS_ROOT", "1");
  set_unless_given("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
  // Both ranks are on this host, so it needs neither ssh nor a network.
  set_unless_given("OMPI_MCA_plm", "isolated");
  set_unless_given("OMPI_MCA_oob_tcp_if_include", "lo");
  std::vector<std::string> command{"mpirun", "-np",     "2",    "--oversubscribe", "--bind-to",
                                   "none",   "--stdin", "none", "--quiet"};
  for (const std::string& word : own_command({arguments.begin() + 1, arguments.end()}))
    command.push_back(word);
  ::execvp("mpirun", argument_pointers(command).data());
  throw MachineError(with_errno("cannot start mpirun") + "; install Open MPI (openmpi-bin)");
}

void tune_mpi(const Job& job) {
  undo_default_binding();
  set_unless_given("OMPI_MCA_btl_vader_single_copy_mechanism", "none");  // Containers forbid it.
  if (!job.on_one_host) return;
  // Shared memory is all that one host needs. Probing for more is slow, and some transports call
  // CUDA, which must not happen before MPS is up.
  set_unless_given("OMPI_MCA_pml", "ob1");
  set_unless_given("OMPI_MCA_btl", "self,vader");
  set_unless_given("OMPI_MCA_osc", "sm");
}

std::vector<std::string> mpi_segment_files() {
  std::vector<std::string> files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/vader_segment.") != std::string::npos)
      files.push_back(line.substr(line.find('/')));
  }
  return files;
}

}  // namespace lockstep
