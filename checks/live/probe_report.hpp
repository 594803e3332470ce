#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "checks/finding.hpp"
#include "checks/live/context_judge.hpp"

namespace lockstep {

/// What has been found in a live engine.
struct ProbeReport {
  struct Context {
    std::string name;
    std::int64_t rounds_checked = 0;
    std::int64_t rounds_for_oracle = 0;
    bool failed = false;
    std::vector<std::string> gaps;
  };

  bool is_off = false;
  bool was_left_open = false;  ///< For rings that are read after their engine has stopped.
  std::array<Whereabouts, 2> whereabouts;
  std::vector<Context> contexts;
  std::set<Check> checks_run;
  Findings findings;  ///< Their case is the context.

  void add(const std::string& name, const ContextJudge& judge);

  [[nodiscard]] std::int64_t rounds_checked() const;
  /// What even a pass says nothing about.
  [[nodiscard]] std::vector<std::string> gaps() const;
  /// "fail", "pass", or "unchecked" without a round.
  [[nodiscard]] std::string_view verdict() const;

  [[nodiscard]] std::string to_text() const;
  [[nodiscard]] std::string to_json() const;
};

}  // namespace lockstep
