#pragma once

#include <filesystem>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

namespace lockstep::test {

/// One of the product's readers of outside input, with what a command does next with the result.
struct Parser {
  std::string name;
  std::string file;  ///< The name that its input must have.
  std::vector<std::string> samples;
  /// Returns what the file means, as text. It may throw UsageError, and nothing else.
  std::function<std::string(const std::filesystem::path&)> read;
  /// It is made of lines, whose endings and blank ones mean nothing.
  bool is_text = false;
  /// Optional: puts a length right after a change, so that the change gets past the first check.
  std::function<void(std::string&)> mend;
  /// Of tests/samples, to lie beside the input.
  std::vector<std::string> neighbours;

  friend void PrintTo(const Parser& parser, std::ostream* out) { *out << parser.name; }
};

/// The fuzzer and the property tests both run these.
const std::vector<Parser>& all_parsers();

}  // namespace lockstep::test
