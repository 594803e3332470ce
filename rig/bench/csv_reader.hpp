#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace lockstep {

/// The rows of a table that a spreadsheet may have saved: with commas, semicolons or tabs, with
/// quotes, and with decimal points or commas. It points into the lines that it is given. Every
/// failure is a UsageError.
class CsvReader {
 public:
  /// The heading names the columns, and shows what separates them.
  explicit CsvReader(std::string_view heading);

  /// Whether the line has nothing but empty fields.
  [[nodiscard]] static bool is_blank(std::string_view line);

  /// Makes the line the current row.
  void take(std::string_view line);

  [[nodiscard]] bool has(std::string_view column) const {
    return std::ranges::count(columns_, column) > 0;
  }
  [[nodiscard]] std::string_view text(std::string_view column) const;
  /// All such numbers of a table must have the same decimal mark.
  [[nodiscard]] double real(std::string_view column, double least, double most);

  /// After the last row: refuses a table whose every mark may as well set thousands apart.
  void require_certain_decimals() const;

 private:
  [[nodiscard]] std::vector<std::string_view> split(std::string_view line) const;

  char separator_ = ',';
  std::vector<std::string_view> columns_;
  std::vector<std::string_view> fields_;
  std::string_view first_decimal_;  ///< The first number that has a mark.
  bool is_mark_certain_ = false;
};

}  // namespace lockstep
