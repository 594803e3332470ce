#include "rig/gate/baseline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <sstream>
#include <utility>

#include "base/file.hpp"
#include "base/number.hpp"
#include "base/versions.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kBaselineSchema = "lockstep.baseline/";
constexpr int kBaselineVersion = 1;
constexpr std::size_t kMaxBaselineBytes = std::size_t{256} << 20;

using LineWords = std::vector<std::string>;

const std::string& require_digest(const std::string& word) {
  if (word.size() == 64 && word.find_first_not_of("0123456789abcdef") == std::string::npos)
    return word;
  throw UsageError("a signature must be 64 hexadecimal digits");
}

void read_schema(const LineWords& words) {
  if (words.size() != 1 || !is_known_schema(words[0], kBaselineSchema, kBaselineVersion)) {
    throw UsageError(fmt::format("this is no baseline; give a passed run's folder, or its {}",
                                 kBaselineFileName));
  }
}

void read_entry(const LineWords& words, Baseline& baseline) {
  if (words.size() == 3 && words[0] == "case") {
    if (baseline.find(words[1]) != nullptr) throw UsageError("the case is listed twice");
    baseline.cases.push_back({words[1], require_digest(words[2])});
    return;
  }
  if (words.size() != 2 || baseline.cases.empty()) {
    throw UsageError("expected 'case NAME SIGNATURE', and then lines of 'ROUNDS SIGNATURE'");
  }
  const auto round = [](std::string_view text) {
    return parse_number<std::int64_t>(text, 0, std::numeric_limits<std::int64_t>::max(), "a round");
  };
  const std::string_view rounds = words[0];
  const std::size_t dash = rounds.find('-');
  baseline.cases.back().outputs.push_back(
      {round(rounds.substr(0, dash)),
       round(dash == std::string_view::npos ? rounds : rounds.substr(dash + 1)),
       require_digest(words[1])});
}

}  // namespace

const CaseSignatures* Baseline::find(std::string_view name) const {
  const auto found = std::ranges::find(cases, name, &CaseSignatures::name);
  return found == cases.end() ? nullptr : &*found;
}

std::string Baseline::to_text() const {
  std::string text = fmt::format("{}{}\n", kBaselineSchema, kBaselineVersion);
  for (const auto& [name, inputs, outputs] : cases) {
    text += fmt::format("case {} {}\n", name, inputs);
    for (const auto& [first, last, digest] : outputs) {
      text +=
          fmt::format("  {}{} {}\n", first, first == last ? "" : fmt::format("-{}", last), digest);
    }
  }
  return text;
}

Baseline Baseline::read(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto file = std::filesystem::is_directory(path, ignored) ? path / kBaselineFileName : path;
  Baseline baseline;
  std::istringstream lines(read_text_file(file, kMaxBaselineBytes));
  bool has_schema = false;
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    std::istringstream fields(line);
    const LineWords words{std::istream_iterator<std::string>(fields), {}};
    if (words.empty() || words[0].starts_with('#')) continue;
    try {
      std::exchange(has_schema, true) ? read_entry(words, baseline) : read_schema(words);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}, line {}: {}", file.string(), number, error.what()));
    }
  }
  if (baseline.cases.empty()) throw UsageError(fmt::format("{} has no cases", file.string()));
  return baseline;
}

}  // namespace lockstep
