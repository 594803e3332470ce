#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/file.hpp"

namespace lockstep {

/// A file that grows by whole lines. Every failure is a UsageError.
class LineFile {
 public:
  /// What it already has is kept, and a torn last line is ended, so that it spoils no other.
  explicit LineFile(std::filesystem::path path);

  /// All of the lines, or none.
  void append(std::string_view lines);
  /// Does nothing to a file that is no longer than that.
  void cut_back(std::size_t bytes);

  [[nodiscard]] std::size_t bytes() const;

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  Descriptor file_;
};

/// Calls `visit` with each line that is not blank, without a byte order mark or a line's ending.
void for_each_line(std::string_view text, const auto& visit) {
  text = without_byte_order_mark(text);
  const char ending = line_ending_of(text);
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find(ending));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    const std::size_t last = line.find_last_not_of(" \t\r");
    if (last != std::string_view::npos) visit(line.substr(0, last + 1));
  }
}

}  // namespace lockstep
