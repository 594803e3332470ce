#pragma once

// Users' text, made to stay text in each kind of output. What is not UTF-8 becomes U+FFFD.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// Appends it as a JSON string, with the quotes.
void append_json_string(std::string& out, std::string_view text);

/// For the content or a quoted attribute of XML or HTML.
std::string escape_markup(std::string_view text);

/// For a cell of a Markdown table.
std::string escape_markdown(std::string_view text);

/// A CSV field of one line, that no spreadsheet takes for a formula.
std::string escape_csv(std::string_view text);

/// For one line of a terminal, which it can't command.
std::string escape_terminal(std::string_view text);

/// The same for a message of several lines. All but the first are marked, so that none of them can
/// pass for a line of Lockstep's, or for a command to a CI runner.
std::string escape_lines(std::string_view text);

/// Cut between two characters, with an ellipsis, if it is longer.
std::string clipped(std::string_view text, std::size_t most_bytes = 100);

/// The columns that the text takes, if each character takes one.
std::size_t columns_of(std::string_view text);

/// For one line of a terminal: the first few in quotes, and a count of the rest; or "none".
std::string some_of(const std::vector<std::string>& names);

}  // namespace lockstep
