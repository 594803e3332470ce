#pragma once

#include <string>

#include "rig/report/result.hpp"

namespace lockstep {

/// The verdict and a table of the cases in Markdown, for a CI job's summary page.
std::string to_markdown(const Result& result);

}  // namespace lockstep
