#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <type_traits>
#include <vector>

#include "base/table.hpp"

namespace lockstep {

using Json = nlohmann::ordered_json;

/// Paths and tensor names are the user's, and need not be UTF-8.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// For text from outside: deep nesting would overflow the stack of a later copy.
inline Json parse_shallow(std::string_view text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > 16) throw UsageError("its JSON is nested too deeply");
    return true;
  });
}

Json list_of(const auto& items, const auto& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

template <class Convert>
auto items_of(const Json& list, const Convert& convert) {
  std::vector<std::invoke_result_t<Convert, Json>> items;
  for (const Json& item : list) items.push_back(convert(item));
  return items;
}

/// The value of an enumeration whose name is at a key.
template <class Enum>
Enum value_at(const Json& json, const char* key, const auto& names) {
  return value_named<Enum>(names, json.at(key).get<std::string>(), key);
}

}  // namespace lockstep
