#pragma once

#include <iterator>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace lockstep {

/// The names in a table, whose rows are names or have a `name`, as "a, b, c".
std::string names_in(const auto& table) {
  std::string names;
  for (const auto& row : table) {
    if (!names.empty()) names += ", ";
    if constexpr (requires { row.name; }) {
      names += row.name;
    } else {
      names += row;
    }
  }
  return names;
}

/// Throws a UsageError that lists the choices. `what` is what a row is, such as "workload".
const auto& row_named(const auto& table, std::string_view name, std::string_view what) {
  for (const auto& row : table) {
    if constexpr (requires { row.name; }) {
      if (row.name == name) return row;
    } else {
      if (row == name) return row;
    }
  }
  throw UsageError("there is no " + std::string(what) + " '" + std::string(name) +
                   "'; choose from " + names_in(table));
}

/// For a table of names in the order of an enumeration.
template <class Enum>
Enum value_named(const auto& names, std::string_view name, std::string_view what) {
  return static_cast<Enum>(&row_named(names, name, what) - std::data(names));
}

}  // namespace lockstep
