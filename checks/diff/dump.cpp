#include "checks/diff/dump.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <optional>

#include "base/error.hpp"
#include "base/number.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

struct NameParts {
  std::optional<std::int64_t> step;
  std::string label;
};

/// Runs of digits, and runs of letters of any script.
std::vector<std::string> words_of(const std::string& name) {
  const auto kind_of = [](unsigned char letter) {
    return std::isdigit(letter) != 0 ? 1 : std::isalpha(letter) != 0 || letter > 127 ? 2 : 0;
  };
  std::vector<std::string> words;
  int last = 0;
  for (const char letter : name) {
    const int kind = kind_of(letter);
    if (kind != 0 && kind != last) words.emplace_back();
    if (kind != 0) words.back() += letter;
    last = kind;
  }
  return words;
}

/// The step is the number after a word such as "step", or else the last that is not a rank's.
NameParts read_name(const std::string& name, bool has_step) {
  constexpr std::array<std::string_view, 4> kStepWords{"step", "round", "iter", "iteration"};
  constexpr std::array<std::string_view, 3> kRankWords{"rank", "tp", "r"};
  std::vector<std::string> words = words_of(name);
  const auto is_number = [&words](std::size_t at) {
    return std::isdigit(static_cast<unsigned char>(words[at][0])) != 0;
  };
  const auto follows = [&words](std::size_t at, const auto& list) {
    std::string before = at == 0 ? "" : words[at - 1];
    for (char& letter : before)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return std::ranges::count(list, before) > 0;
  };
  std::optional<std::size_t> place;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (!is_number(at)) continue;
    if (follows(at, kRankWords) && (words[at] == "0" || words[at] == "1") &&
        (words[at - 1] != "r" || words.size() > 2)) {
      words[at - 1] = words[at] = "-";
    } else if (has_step && (!place || follows(at, kStepWords) || !follows(*place, kStepWords))) {
      place = at;
    }
  }
  NameParts parts;
  if (place) {
    parts.step = parse_number<std::int64_t>(
        words[*place], 0, std::numeric_limits<std::int64_t>::max(), "the step of " + name);
    if (follows(*place, kStepWords)) words[*place - 1] = "-";
    words[*place] = "-";
  }
  std::erase(words, "-");
  parts.label = fmt::to_string(fmt::join(words, "_"));
  return parts;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().native().starts_with('.')) entries.push_back(entry.path());
  }
  if (error) throw UsageError(fmt::format("cannot read {}: {}", folder.string(), error.message()));
  std::ranges::sort(entries);
  return entries;
}

bool holds_tensors(const fs::path& file) {
  constexpr std::array<std::string_view, 6> kExtensions{".safetensors", ".npy", ".npz",
                                                        ".pt",          ".pth", ".bin"};
  return std::ranges::count(kExtensions, file.extension().native()) > 0;
}

}  // namespace

Dump list_dump(const fs::path& path, std::vector<std::string>& notes) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return {{0, {{path, read_name(path.stem(), true).label}}}};

  Dump dump;
  std::vector<std::string> left_out;
  for (const fs::path& entry : entries_of(path)) {
    const bool is_folder = fs::is_directory(entry, ignored);
    const auto [step, label] = read_name(is_folder ? entry.filename() : entry.stem(), true);
    for (const fs::path& file : is_folder&& step ? entries_of(entry) : std::vector{entry}) {
      if (step && holds_tensors(file)) {
        dump[*step].push_back({file, is_folder ? read_name(file.stem(), false).label : label});
      } else {
        left_out.push_back(file.lexically_relative(path));
      }
    }
  }
  if (dump.empty()) {
    throw UsageError(fmt::format(
        "{} has no numbered steps, such as step_0.safetensors, 1.npz or 2.pt", path.string()));
  }
  if (!left_out.empty()) {
    notes.push_back(fmt::format("{} of {} left out, as no numbered file of tensors: {}{}",
                                counted(std::ssize(left_out), "name"), path.string(),
                                left_out.front(), left_out.size() > 1 ? ", ..." : ""));
  }
  return dump;
}

}  // namespace lockstep
