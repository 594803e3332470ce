#include "base/child.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/channel.hpp"
#include "base/error.hpp"

namespace lockstep {
namespace {

/// An answer begins with an exit code.
[[noreturn]] void answer_and_exit(const std::function<std::string()>& question, Channel& parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    parent.send('0' + question());
  } catch (const Error& error) {
    parent.send(fmt::format("{}{}", static_cast<int>(error.code()), error.what()));
  } catch (const std::exception& error) {
    parent.send(fmt::format("{}{}", static_cast<int>(ExitCode::failed), error.what()));
  }
  std::_Exit(0);
}

}  // namespace

ChildsAnswer ask_child(const std::function<std::string()>& question, std::optional<Seconds> limit) {
  auto [child_end, parent_end] = Channel::connected_pair();
  const pid_t child = ::fork();
  if (child < 0) throw MachineError(with_errno("cannot start a process"));
  if (child == 0) answer_and_exit(question, child_end);
  child_end.close();
  const auto answer = parent_end.receive(limit.value_or(Channel::kForever));
  int status = 0;
  if (limit && !answer && parent_end.is_open()) {
    ::kill(child, SIGKILL);
    // One that is stuck inside a driver may not even die.
    wait_until([&] { return ::waitpid(child, &status, WNOHANG) != 0; }, Seconds(1));
    return {.death = fmt::format("gave no answer in {} s", limit->count())};
  }
  ::waitpid(child, &status, 0);
  if (!answer) return {.death = describe_exit(status)};
  if (answer->front() == '0') return {answer->substr(1)};
  throw Error(static_cast<ExitCode>(answer->front() - '0'), answer->substr(1));
}

std::string describe_exit(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(status),
                     ::strsignal(WTERMSIG(status)));
}

}  // namespace lockstep
