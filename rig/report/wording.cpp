#include "rig/report/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/ranks.hpp"

namespace lockstep::report {

std::string duration_text(double nanoseconds) {
  constexpr double kRoundsUpToNextUnit = 999.5;
  double value = nanoseconds;
  if (std::abs(value) < kRoundsUpToNextUnit) return fmt::format("{:.0f} ns", value);
  for (const char* unit : {"µs", "ms"}) {
    value /= 1000;
    if (std::abs(value) < kRoundsUpToNextUnit) return fmt::format("{:.3g} {}", value, unit);
  }
  return fmt::format("{:.2f} s", value / 1000);
}

std::string rank_text(int rank) {
  return rank == kNoRank ? "no rank" : fmt::format("rank {}", rank);
}

std::string ranks_text(const std::set<int>& ranks) {
  return clipped(name_ranks(std::vector(ranks.upper_bound(kNoRank), ranks.end())));
}

std::string metadata_text(const EventLog& log, const Event& event) {
  constexpr std::size_t kLongest = 140;
  std::string text;
  for (const Field& field : log.metadata(event)) {
    const std::string value = log.text(field);
    if (!value.empty())
      text += fmt::format("{}{}={}", text.empty() ? "" : " ", log.names[field.key], value);
  }
  return clipped(text, kLongest);
}

UsageError unknown_choice(std::string_view what, std::string_view given,
                          const std::vector<std::string>& choices) {
  const std::string advice =
      choices.empty() ? "there are no events" : "choose from " + some_of(choices);
  return UsageError(escape_terminal(fmt::format("there is no {} '{}'; {}", what, given, advice)));
}

std::string element(std::string_view tag, std::string_view text, std::string_view style) {
  return fmt::format("<{0}{1}>{2}</{0}>", tag,
                     style.empty() ? "" : fmt::format(R"( class="{}")", style),
                     escape_markup(text));
}

std::string paragraphs(const std::vector<std::string>& lines, std::string_view style) {
  std::string html;
  for (const std::string& line : lines) html += element("p", line, style) + '\n';
  return html;
}

std::string table_markup(const Table& table) {
  if (table.rows.empty() && table.notes.empty()) return "";
  const auto row_markup = [&table](std::string_view tag, const Table::Row& row) {
    std::string html = "<tr>";
    for (std::size_t column = 0; column < row.size(); ++column)
      html += element(tag, row[column], column < table.text_columns ? "" : "figure");
    return html + "</tr>\n";
  };
  std::string html = table.title.empty() ? "" : element("h3", table.title);
  if (!table.rows.empty()) {
    html += "<table>" + row_markup("th", table.heads);
    for (const Table::Row& row : table.rows) html += row_markup("td", row);
    html += "</table>\n";
  }
  return html + paragraphs(table.notes);
}

std::vector<double> ticks_between(double least, double most, int count) {
  const double rough = std::max((most - least) / count, 1.0);
  const double power = std::pow(10.0, std::floor(std::log10(rough)));
  const double step = power * (rough > 5 * power   ? 10
                               : rough > 2 * power ? 5
                               : rough > power     ? 2
                                                   : 1);
  std::vector<double> ticks;
  for (int index = 0; index <= count; ++index) {
    const double tick = (std::ceil(least / step) + index) * step;
    if (tick <= most) ticks.push_back(tick);
  }
  return ticks;
}

}  // namespace lockstep::report
