#include "rig/bench/csv_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/number.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kCsvSeparators = ",;\t";
constexpr std::string_view kCsvPadding = "\" ";
constexpr std::string_view kDecimalMarks = ".,";
constexpr std::size_t kMostCsvFields = 1024;

/// Such as 1,234 or 123.456, and not 0,123 or 1234.567.
bool may_be_thousands(std::string_view number, std::size_t mark) {
  return mark >= 1 && mark <= 3 && number[0] != '0' && number.size() == mark + 4;
}

}  // namespace

CsvReader::CsvReader(std::string_view heading) {
  const auto uses = [heading](char separator) { return std::ranges::count(heading, separator); };
  separator_ = std::ranges::max(kCsvSeparators, {}, uses);
  columns_ = split(heading);
}

bool CsvReader::is_blank(std::string_view line) {
  return std::ranges::all_of(line, [](char letter) {
    return std::ranges::count(kCsvSeparators, letter) + std::ranges::count(kCsvPadding, letter) > 0;
  });
}

void CsvReader::take(std::string_view line) {
  fields_ = split(line);
  // Tabs at a line's end are trimmed with its other white space.
  if (separator_ == '\t' && fields_.size() < columns_.size()) fields_.resize(columns_.size());
  if (fields_.size() != columns_.size())
    throw UsageError(fmt::format("it has {} fields, not {}", fields_.size(), columns_.size()));
}

std::string_view CsvReader::text(std::string_view column) const {
  const auto found = std::ranges::find(columns_, column);
  if (found == columns_.end()) throw UsageError(fmt::format("there is no column {}", column));
  return fields_.at(found - columns_.begin());
}

double CsvReader::real(std::string_view column, double least, double most) {
  const std::string_view number = text(column);
  const std::size_t mark = number.find_first_of(kDecimalMarks);
  if (mark == std::string_view::npos) return parse_number(number, least, most, column);
  if (mark != number.find_last_of(kDecimalMarks)) {
    throw UsageError(
        fmt::format("{} must be a number without thousands separators, not '{}'", column, number));
  }
  std::string with_point(number);
  with_point[mark] = '.';
  const double value = parse_number(with_point, least, most, column);

  if (first_decimal_.empty()) first_decimal_ = number;
  if (first_decimal_.find(number[mark]) == std::string_view::npos) {
    throw UsageError(
        fmt::format("{} is '{}', after '{}'; use one decimal mark, and no thousands separators",
                    column, number, first_decimal_));
  }
  const bool is_plain_csv = separator_ == ',' && number[mark] == '.';
  if (is_plain_csv || !may_be_thousands(number, mark)) is_mark_certain_ = true;
  return value;
}

void CsvReader::require_certain_decimals() const {
  if (first_decimal_.empty() || is_mark_certain_) return;
  throw UsageError(fmt::format(
      "'{}' may be decimals or thousands, and no other number tells; save it with four decimals",
      first_decimal_));
}

std::vector<std::string_view> CsvReader::split(std::string_view line) const {
  std::vector<std::string_view> fields;
  bool is_quoted = false;
  for (std::size_t start = 0, at = 0; at <= line.size(); ++at) {
    if (at < line.size() && line[at] == '"') is_quoted = !is_quoted;
    if (at < line.size() && (is_quoted || line[at] != separator_)) continue;
    if (fields.size() == kMostCsvFields)
      throw UsageError(fmt::format("a line has more than {} fields", kMostCsvFields));
    std::string_view field = line.substr(start, at - start);
    field.remove_prefix(std::min(field.find_first_not_of(kCsvPadding), field.size()));
    fields.push_back(field.substr(0, field.find_last_not_of(kCsvPadding) + 1));
    start = at + 1;
  }
  return fields;
}

}  // namespace lockstep
