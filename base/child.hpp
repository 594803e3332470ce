#pragma once

#include <functional>
#include <string>

namespace lockstep {

/// What a throw-away child process had to say.
struct ChildsAnswer {
  std::string text;
  std::string death;  ///< How it ended, if it did so without an answer.
};

/// Calls a function in a forked child, whose side effects end with it. An Error that it throws is
/// thrown here. This process must have one thread.
ChildsAnswer ask_child(const std::function<std::string()>& question);

/// From a status of waitpid, such as "exited with status 1".
std::string describe_exit(int status);

}  // namespace lockstep
