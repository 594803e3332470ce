#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace lockstep {

/// What a throw-away child process had to say.
struct ChildsAnswer {
  std::string text;
  std::string death;  ///< How it ended, if it did so without an answer.
};

/// Calls a function in a forked child, whose side effects end with it. An Error that it throws is
/// thrown here. This process must have one thread. A child that is silent for longer than the
/// `limit` is killed, so with one it must launch no kernel.
ChildsAnswer ask_child(const std::function<std::string()>& question,
                       std::optional<Seconds> limit = {});

/// From a status of waitpid, such as "exited with status 1".
std::string describe_exit(int status);

}  // namespace lockstep
