#include "launch/console.hpp"

#include <iostream>
#include <string>

#include "base/escape.hpp"
#include "rig/report/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

/// A message may quote a file, which may hold anything at any length.
std::string fit_for_terminal(std::string_view message) {
  constexpr std::size_t kKept = 16 << 10;
  if (message.size() > 2 * kKept) {
    return fit_for_terminal(message.substr(0, kKept)) + " ... " +
           fit_for_terminal(message.substr(message.size() - kKept));
  }
  std::string text;
  for (std::size_t end = 0; (end = message.find_first_of("\n\t")) != std::string_view::npos;) {
    text += escape_terminal(message.substr(0, end)) + message[end];
    message.remove_prefix(end + 1);
  }
  return text + escape_terminal(message);
}

}  // namespace

void Console::print(std::string_view lines) const {
  std::cout << (has_terminal_ ? kClearLine : "") << lines << std::flush;
}

void Console::show_progress(std::string_view text) const {
  if (has_terminal_) print(text);
}

void say(std::string_view lines) { Console(Job{}).print(lines); }

void print_error(std::string_view message) {
  std::cerr << "lockstep: " + fit_for_terminal(message) + '\n';
}

void print_ending(const Console& console, const Result& result, const std::filesystem::path& file) {
  if (result.has_ending()) console.print(describe_ending(result, file));
  if (result.verdict == Verdict::error) print_error(result.error);
}

}  // namespace lockstep
