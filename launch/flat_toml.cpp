#include "launch/flat_toml.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {
namespace {

class TomlReader {
 public:
  explicit TomlReader(std::string_view text) : text_(text) {}

  std::vector<TomlEntry> entries() {
    std::vector<TomlEntry> entries;
    for (skip_blank_lines(); at_ < text_.size(); skip_blank_lines()) {
      if (take('[')) fail("the options belong at the top, outside any table");
      TomlEntry& entry = entries.emplace_back(TomlEntry{word()});
      if (!take('=')) fail("expected key = value");
      entry.values = take('[') ? array() : std::vector{value()};
      if (!take('\n') && at_ < text_.size()) fail("expected the end of the line");
    }
    return entries;
  }

 private:
  std::vector<std::string> array() {
    std::vector<std::string> values;
    for (skip_blank_lines(); !take(']'); skip_blank_lines()) {
      values.push_back(value());
      skip_blank_lines();
      if (take(']')) break;
      if (!take(',')) fail("expected ',' or ']'");
    }
    return values;
  }

  std::string value() {
    if (take('"')) return quoted('"');
    if (take('\'')) return quoted('\'');
    std::string bare = word();
    if (bare == "true" || bare == "false") return bare;
    if (bare.find_first_of("+-0123456789") != 0) fail("text needs quotes");
    std::erase(bare, '_');
    return bare;
  }

  std::string quoted(char quote) {
    std::string value;
    for (char letter = next_in_line(); letter != quote; letter = next_in_line()) {
      if (letter == '\\' && quote == '"') {
        letter = next_in_line();
        if (letter != '\\' && letter != '"') fail("only \\\\ and \\\" can be escaped");
      }
      value += letter;
    }
    return value;
  }

  char next_in_line() {
    if (at_ == text_.size() || text_[at_] == '\n' || text_[at_] == '\0')
      fail("the string has no end");
    return text_[at_++];
  }

  std::string word() {
    const std::size_t start = at_;
    at_ = std::min(text_.find_first_of(" \t\r\n#=,[]\"'", at_), text_.size());
    if (at_ == start) fail("expected a key or a value");
    return std::string(text_.substr(start, at_ - start));
  }

  /// Skips spaces and a comment, and then the letter if it is next.
  bool take(char letter) {
    at_ = std::min(text_.find_first_not_of(" \t\r", at_), text_.size());
    if (text_.substr(at_).starts_with('#')) at_ = std::min(text_.find('\n', at_), text_.size());
    if (!text_.substr(at_).starts_with(letter)) return false;
    ++at_;
    return true;
  }

  void skip_blank_lines() {
    while (take('\n')) {
    }
  }

  [[noreturn]] void fail(std::string_view reason) const {
    throw UsageError(
        fmt::format("line {}: {}", 1 + std::ranges::count(text_.substr(0, at_), '\n'), reason));
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

}  // namespace

std::vector<TomlEntry> parse_flat_toml(std::string_view text) { return TomlReader(text).entries(); }

}  // namespace lockstep
