#pragma once

#include <string_view>

#include "launch/mpirun.hpp"

namespace lockstep {

/// Standard output, with a line of progress that only a person at a terminal sees.
class Console {
 public:
  explicit Console(const Job& job) : has_terminal_(job.has_terminal) {}

  /// Whole lines. They replace any progress, also that of another process.
  void print(std::string_view lines) const;
  void show_progress(std::string_view text) const;

 private:
  bool has_terminal_;
};

/// One line on standard error.
void print_error(std::string_view message);

}  // namespace lockstep
