#include "launch/exec/engine.hpp"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "base/error.hpp"
#include "launch/mps/clients.hpp"
#include "launch/process.hpp"

namespace lockstep {
namespace {

/// Every living process, by its parent.
std::multimap<pid_t, pid_t> family_tree() {
  std::multimap<pid_t, pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    std::string line;
    std::getline(std::ifstream(entry.path() / "stat"), line);
    pid_t pid = 0;
    pid_t parent = 0;
    char state = 0;
    // The name between the number and the state may hold anything.
    if (entry.is_symlink(ignored) || !(std::istringstream(line) >> pid)) continue;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
    if (state != 'Z') children.emplace(parent, pid);
  }
  return children;
}

}  // namespace

EngineProcess::EngineProcess(std::vector<std::string> command, pid_t bystander)
    : bystander_(bystander) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // A rank whose launcher has gone stays in sight.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t all;
  ::sigfillset(&all);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  const auto pointers = argument_pointers(command);
  const int error =
      ::posix_spawnp(&command_, pointers[0], nullptr, &attributes, pointers.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) throw UsageError(with_errno("cannot start " + command[0]));
}

std::optional<int> EngineProcess::poll() {
  int status = 0;
  for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (child == command_) status_ = status;
  }
  return status_;
}

void EngineProcess::stop() {
  constexpr Seconds kTimeToEnd{3};
  terminate_mps_clients(processes());
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const pid_t process : processes()) {
      ::kill(process, signal);
      ::kill(process, SIGCONT);
    }
    wait_until([this] { return processes().empty(); }, kTimeToEnd);
  }
  poll();
}

std::vector<pid_t> EngineProcess::processes() const {
  const auto children = family_tree();
  std::vector<pid_t> found{::getpid()};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (auto [child, end] = children.equal_range(found[next]); child != end; ++child) {
      if (child->second != bystander_) found.push_back(child->second);
    }
  }
  found.erase(found.begin());
  return found;
}

}  // namespace lockstep
