#pragma once

// The phrases that the terminal and the page share. None is escaped, unless it says so.

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/escape.hpp"
#include "rig/report/event_log.hpp"
#include "rig/report/run_report.hpp"

namespace lockstep::report {

/// Such as "28.4 µs".
std::string duration_text(double nanoseconds);
inline std::string duration_text(Nanos time) { return duration_text(static_cast<double>(time)); }

/// Such as "rank 0", or "no rank".
std::string rank_text(int rank);
/// Such as "ranks 0 to 3 and 6".
std::string ranks_text(const std::set<int>& ranks);

/// Such as "variant=peer/graph round=7".
std::string metadata_text(const EventLog& log, const Event& event);

/// Its message is escaped for a terminal.
UsageError unknown_choice(std::string_view what, std::string_view given,
                          const std::vector<std::string>& choices);

// Pieces of HTML. Each takes plain text and escapes it, and is empty if it has nothing to show.

/// `tag` and `style`, which is a class, are ours and not a user's.
std::string element(std::string_view tag, std::string_view text, std::string_view style = "");

std::string paragraphs(const std::vector<std::string>& lines, std::string_view style = "note");

/// Under its title. Empty if it has neither rows nor notes.
std::string table_markup(const Table& table);

/// Round values from `least` to `most`, about so many, for an axis.
std::vector<double> ticks_between(double least, double most, int count);

/// Cases by variants.
std::string case_matrix(const Result& result);

/// The findings, with the ranks' ids and q beside the oracle's.
std::string findings_markup(const Result& result);

/// The focus request on all its processes, and a zoom on a few rounds, as HTML with SVG. What would
/// be drawn on the same pixel is drawn once, which bounds the size.
std::string timeline_charts(const RunReport& report);

/// Its group and steps, and where its first finding is.
std::string describe_step_map(const StepMap& map);

/// An engine's steps against its layers, as HTML with SVG.
std::string step_charts(const std::vector<StepMap>& maps);

/// The time of each profiled round, or without those the time of a round by window, as HTML.
std::string latency_plots(const RunReport& report);

}  // namespace lockstep::report
