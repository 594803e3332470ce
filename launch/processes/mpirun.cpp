#include "launch/processes/mpirun.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/machine.hpp"
#include "launch/processes/process.hpp"
#include "ranks/group/backing_folder.hpp"
#include "ranks/group/group.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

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

/// The words of a file of /proc that null characters part.
std::vector<std::string> words_of(pid_t process, std::string_view file) {
  std::ifstream stream(fmt::format("/proc/{}/{}", process, file));
  std::vector<std::string> words;
  for (std::string word; std::getline(stream, word, '\0');) words.push_back(word);
  return words;
}

/// Open MPI 4 passes a user's choice on in the environment. Open MPI 5 does not, so it shows only
/// in how the launcher was started, which its daemon on another host does not know.
bool has_default_binding() {
  const std::vector<std::string> launcher = words_of(::getppid(), "cmdline");
  if (launcher.empty() || fs::path(launcher.front()).filename() == "prted") return false;
  static constexpr auto kChoices = std::to_array<std::string_view>(
      {"-bind-to", "-map-by", "-cpu-set", "-cpu-list", "-cpus-per-", "-rankfile", "_binding_policy",
       "_mapping_policy", "_cpu_list", "_rankfile"});
  const auto is_choice = [](const std::string& word) {
    const std::string name = word.substr(0, word.find('='));
    return std::ranges::any_of(
        kChoices, [&name](auto choice) { return name.find(choice) != std::string::npos; });
  };
  return std::ranges::none_of(launcher, is_choice) &&
         std::ranges::none_of(words_of(::getppid(), "environ"), is_choice) &&
         std::ranges::none_of(words_of(::getpid(), "environ"), is_choice);
}

/// By default `mpirun` gives each rank one core, or one socket. NCCL's proxy thread then competes
/// with the rank's own, which makes a gather a hundred times slower, and the oracle has no threads.
void undo_default_binding() {
  cpu_set_t launchers;
  if (has_default_binding() && ::sched_getaffinity(::getppid(), sizeof(launchers), &launchers) == 0)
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

fs::path find_mpirun() {
  if (mpi_library_name() == "none") {
    throw MachineError(
        "this build has no MPI, so it can't run ranks; install Open MPI (libopenmpi-dev and "
        "openmpi-bin), and build Lockstep again");
  }
  if (std::string named = environment_variable("LOCKSTEP_MPIRUN"); !named.empty()) return named;
  // Open MPI 4 and 5 have one soname, so only the loader knows which this process has.
  Dl_info library{};
  ::dladdr(::dlsym(RTLD_DEFAULT, "PMPI_Init"), &library);
  const fs::path file = fs::canonical(library.dli_fname);
  for (fs::path prefix = file.parent_path(); prefix.has_relative_path();
       prefix = prefix.parent_path()) {
    // Only Open MPI has ompi_info. Debian's plain `mpirun` may stand for another MPI's.
    if (!fs::exists(prefix / "bin/ompi_info")) continue;
    const fs::path debians = prefix / "bin/mpirun.openmpi";
    return fs::exists(debians) ? debians : prefix / "bin/mpirun";
  }
  throw MachineError(fmt::format("there is no mpirun beside {}; {}", file.string(), kMendOfMpirun));
}

void become_mpirun(std::span<char* const> arguments, int ranks) {
  set_unless_given("OMPI_ALLOW_RUN_AS_ROOT", "1");
  set_unless_given("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
  // All ranks are on this host, so it needs no ssh, network or scheduler. Open MPI 4 reads the
  // first three, and 5 the last. 5 is quiet about a bad exit only for a "recoverable" job, which
  // exits 0 if all ranks are killed.
  set_unless_given("OMPI_MCA_plm", "isolated");
  set_unless_given("OMPI_MCA_oob_tcp_if_include", "lo");
  set_unless_given("OMPI_MCA_orte_execute_quiet", "1");
  set_unless_given("PRTE_MCA_ras", "^slurm,pbs,lsf,gridengine");
  // Called by its whole path, it would put its own folders first in the ranks' search paths.
  std::vector<std::string> command{"mpirun",          "-np",       fmt::to_string(ranks),
                                   "--oversubscribe", "--bind-to", "none",
                                   "--stdin",         "none"};
  for (const std::string& word : own_command({arguments.begin() + 1, arguments.end()}))
    command.push_back(word);
  const fs::path mpirun = find_mpirun();
  ::execvp(mpirun.c_str(), argument_pointers(command).data());
  throw MachineError(
      fmt::format("{}; {}", with_errno("cannot start " + mpirun.string()), kMendOfMpirun));
}

void keep_mpirun_files_in(const fs::path& folder) {
  set_unless_given("OMPI_MCA_orte_tmpdir_base", folder.c_str());
  set_unless_given("PRTE_MCA_prte_tmpdir_base", folder.c_str());
}

void tune_mpi(const Job& job) {
  undo_default_binding();
  // Containers forbid copies straight from another process. Open MPI 4's name, and then 5's.
  set_unless_given("OMPI_MCA_btl_vader_single_copy_mechanism", "none");
  set_unless_given("OMPI_MCA_smsc", "^cma,knem,xpmem");
  // Open MPI 5 would take four times the room, and start CUDA, which must wait until MPS is up.
  set_unless_given("OMPI_MCA_btl_vader_segment_size",
                   fmt::to_string(BackingFolder::kMessageBytes).c_str());
  set_unless_given("OMPI_MCA_accelerator", "null");
  if (!job.on_one_host) return;
  // Shared memory is all that one host needs. Probing for more is slow, and some transports call
  // CUDA too. Open MPI 5 takes `vader` for its `sm`.
  set_unless_given("OMPI_MCA_pml", "ob1");
  set_unless_given("OMPI_MCA_btl", "self,vader");
}

void let_mpirun_read_all_output() {
  const auto is_drained = [](int pipe) {
    int unread = 0;
    return ::ioctl(pipe, FIONREAD, &unread) != 0 || unread == 0;
  };
  // A terminal does not tell its writer what is unread. But once `mpirun` has read to the end, it
  // closes its own side, and that removes the terminal's file.
  Descriptor terminal;
  if (::isatty(STDOUT_FILENO) != 0) {
    terminal = Descriptor(::open("/proc/self/fd/1", O_PATH | O_CLOEXEC));
    ::dup2(Descriptor(::open("/dev/null", O_WRONLY)).get(), STDOUT_FILENO);
  }
  const auto has_read_all = [&] {
    struct stat file {};
    ::fstat(terminal.get(), &file);
    return file.st_nlink == 0 && is_drained(STDOUT_FILENO) && is_drained(STDERR_FILENO);
  };
  // There is no end to read while another process has the terminal too, such as a user's script.
  wait_until(has_read_all, Seconds(4));
}

std::vector<std::string> mpi_segment_files() {
  std::vector<std::string> files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    for (const char* name : {"/vader_segment.", "/sm_segment."}) {  // Of Open MPI 4, and of 5.
      if (line.find(name) != std::string::npos) files.push_back(line.substr(line.find('/')));
    }
  }
  return files;
}

}  // namespace lockstep
