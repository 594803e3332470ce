#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "base/error.hpp"

namespace lockstep::test {

inline testing::AssertionResult has(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << part << "' is not in:\n" << text;
}

/// Whether the action throws an Error with this code, and these words in its message.
testing::AssertionResult refuses(const auto& action, std::string_view words,
                                 ExitCode code = ExitCode::bad_usage) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code) return has(error.what(), words);
    return testing::AssertionFailure() << "another exit code for: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown, instead of '" << words << "'";
}

}  // namespace lockstep::test
