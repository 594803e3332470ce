#include "launch/console.hpp"

#include <iostream>
#include <string>

#include "rig/report/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

}  // namespace

void Console::print(std::string_view lines) const {
  std::cout << (has_terminal_ ? kClearLine : "") << lines << std::flush;
}

void Console::show_progress(std::string_view text) const {
  if (has_terminal_) print(text);
}

void print_error(std::string_view message) {
  std::cerr << "lockstep: " + std::string(message) + '\n';
}

void print_ending(const Console& console, const Result& result, const std::filesystem::path& file) {
  if (result.has_ending()) console.print(describe_ending(result, file));
  if (result.verdict == Verdict::error) print_error(result.error);
}

}  // namespace lockstep
