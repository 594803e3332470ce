#include "checks/diff/dump.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/number.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// A run of digits in a name, with the word before it.
struct Numeral {
  std::size_t word;  ///< Where that begins.
  std::size_t first;
  std::size_t end;
  bool is_step;
  bool is_rank;
  bool is_glued;  ///< To its word, as in fp32.
};

bool is_letter(char letter) { return std::isalpha(static_cast<unsigned char>(letter)) != 0; }

std::vector<Numeral> numerals_in(const std::string& name) {
  constexpr std::array<std::string_view, 4> kStepWords{"step", "round", "iter", "iteration"};
  constexpr std::array<std::string_view, 4> kRankWords{"rank", "tp", "gpu", "r"};
  constexpr const char* kDigits = "0123456789";
  std::vector<Numeral> numerals;
  for (std::size_t first = 0; (first = name.find_first_of(kDigits, first)) != std::string::npos;) {
    const std::size_t end = std::min(name.find_first_not_of(kDigits, first), name.size());
    const bool is_glued = first > 0 && is_letter(name[first - 1]);
    std::size_t start = first > 0 && !is_glued && name[first - 1] != '/' ? first - 1 : first;
    std::string word;
    for (; start > 0 && is_letter(name[start - 1]); --start)
      word.insert(0, 1, static_cast<char>(std::tolower(name[start - 1])));
    numerals.push_back({start, first, end, std::ranges::count(kStepWords, word) > 0,
                        std::ranges::count(kRankWords, word) > 0, is_glued});
    first = end;
  }
  return numerals;
}

/// The name without its step, its rank, and the separators that those leave.
std::string label_of(std::string name, std::optional<std::size_t> step) {
  const std::vector<Numeral> numerals = numerals_in(name);
  for (std::size_t index = numerals.size(); index-- > 0;) {
    const Numeral& numeral = numerals[index];
    if (index != step && !numeral.is_rank) continue;
    const std::size_t first = numeral.is_step || numeral.is_rank ? numeral.word : numeral.first;
    name.erase(first, numeral.end - first);
  }
  constexpr std::string_view kSeparators = "/_-. ";
  std::string label;
  for (const char letter : name) {
    const bool follows_separator =
        label.empty() || kSeparators.find(label.back()) != std::string_view::npos;
    if (!follows_separator || kSeparators.find(letter) == std::string_view::npos) label += letter;
  }
  return label.substr(0, label.find_last_not_of(kSeparators) + 1);
}

/// Which numeral is the step, in names that differ in their numerals alone.
std::optional<std::size_t> find_step(const std::vector<std::string>& names) {
  const std::vector<Numeral> numerals = numerals_in(names.front());
  std::vector<std::set<std::string>> values(numerals.size());
  for (const std::string& name : names) {
    std::size_t index = 0;
    for (const Numeral& numeral : numerals_in(name))
      values[index++].insert(name.substr(numeral.first, numeral.end - numeral.first));
  }
  std::multimap<int, std::size_t, std::greater<>> by_likelihood;
  for (std::size_t index = 0; index < numerals.size(); ++index) {
    const Numeral& numeral = numerals[index];
    const bool varies = values[index].size() > 1;
    if (!numeral.is_rank)
      by_likelihood.emplace(4 * numeral.is_step + 2 * varies + !numeral.is_glued, index);
  }
  if (by_likelihood.empty()) return std::nullopt;
  if (by_likelihood.count(by_likelihood.begin()->first) == 1) return by_likelihood.begin()->second;
  throw UsageError(fmt::format(
      "it is not clear which number in '{}' is the step; put 'step' before it", names.front()));
}

/// Following two such links would never end.
bool leads_to_its_own_parent(const fs::path& link) {
  std::error_code ignored;
  for (fs::path parent = fs::absolute(link); parent.has_relative_path();) {
    parent = parent.parent_path();
    if (fs::equivalent(link, parent, ignored)) return true;
  }
  return false;
}

/// By their names within the folder, without the extension.
std::multimap<std::string, fs::path> tensor_files_in(const fs::path& folder) {
  constexpr std::array<std::string_view, 6> kExtensions{".safetensors", ".npy", ".npz",
                                                        ".pt",          ".pth", ".bin"};
  std::multimap<std::string, fs::path> files;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink);
  for (; entry != end(entry); ++entry) {
    const fs::path& path = entry->path();
    if (entry->is_symlink() && leads_to_its_own_parent(path)) entry.disable_recursion_pending();
    if (path.filename().native().starts_with('.') ||
        std::ranges::count(kExtensions, path.extension().native()) == 0)
      continue;
    files.emplace(path.lexically_relative(folder).replace_extension(), path);
  }
  return files;
}

std::string pattern_of(std::string name) {
  std::vector<Numeral> numerals = numerals_in(name);
  std::ranges::reverse(numerals);  // A replacement moves what follows it.
  for (const Numeral& numeral : numerals) {
    name.replace(numeral.first, numeral.end - numeral.first, "0");
  }
  return name;
}

}  // namespace

Dump list_dump(const fs::path& path, std::vector<std::string>& gaps) {
  if (!fs::is_directory(path)) return {{0, {{path, label_of(path.stem(), std::nullopt)}}}};

  const auto files = tensor_files_in(path);
  std::map<std::string, std::vector<std::string>> by_pattern;
  for (const auto& [name, file] : files) by_pattern[pattern_of(name)].push_back(name);
  std::map<std::string, std::optional<std::size_t>> steps;
  for (const auto& [pattern, names] : by_pattern) steps[pattern] = find_step(names);

  Dump dump;
  for (const auto& [name, file] : files) {
    const auto place = steps.at(pattern_of(name));
    if (!place) {
      gaps.push_back(file.string() + " (its name has no step)");
      continue;
    }
    const Numeral numeral = numerals_in(name).at(*place);
    const auto step = parse_number<std::int64_t>(
        std::string_view(name).substr(numeral.first, numeral.end - numeral.first), 0,
        std::numeric_limits<std::int64_t>::max(), "the step of " + name);
    dump[step].push_back({file, label_of(name, place)});
  }
  if (!dump.empty()) return dump;
  throw UsageError(fmt::format(
      "{} has no numbered steps, such as step_0.safetensors, 1.npz or 2.pt", path.string()));
}

}  // namespace lockstep
