#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "rig/options.hpp"

namespace lockstep {

/// An option as it was given.
struct GivenOption {
  std::string_view name;
  std::string_view text;
};

struct OptionInfo {
  std::string_view group;
  std::string_view name;
  std::string_view value;  ///< What the help calls it: "LIST" takes commas, and a flag has none.
  std::string_view help;
  void (*read)(const GivenOption&, RunOptions&);  ///< Throws UsageError.

  /// What joins its values, if it may have several.
  [[nodiscard]] std::optional<char> separator() const;
};

std::span<const OptionInfo> check_options();

/// Throws UsageError if the run would write a file twice, or over one that it reads.
void check_paths(const RunOptions& options);

/// Throws UsageError for options that are each fine, but not together.
void check_combination(std::span<const std::string_view> given, const RunOptions& options);

}  // namespace lockstep
