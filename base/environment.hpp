#pragma once

#include <cstdlib>
#include <string>

namespace lockstep {

/// An option of the C ABI, or if that is null the environment's variable. An empty one is not set.
inline std::string given_or_variable(const char* given, const char* variable,
                                     const char* otherwise = "") {
  if (given == nullptr) given = std::getenv(variable);
  return given == nullptr || *given == '\0' ? otherwise : given;
}

/// An empty one is not set.
inline std::string environment_variable(const char* name, const char* otherwise = "") {
  return given_or_variable(nullptr, name, otherwise);
}

}  // namespace lockstep
