#pragma once

#include <string>
#include <string_view>

#include "rig/report/result.hpp"

namespace lockstep {

inline constexpr std::string_view kResultSchemaName = "lockstep.result/";
inline constexpr int kResultSchemaVersion = 1;

/// The text of result.json, as docs/files.md describes it.
std::string to_json(const Result& result);
std::string to_json(const Findings& findings);

// These read what to_json() of the same build wrote.
Result result_from_json(std::string_view text);
Findings findings_from_json(std::string_view text);

/// Whether the text is a result of any version.
bool is_result_json(std::string_view text);

}  // namespace lockstep
