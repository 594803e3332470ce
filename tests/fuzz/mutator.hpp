#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/fuzz/parsers.hpp"

namespace lockstep::test {

/// Makes damaged inputs. A seed gives the same ones on every machine.
class Mutator {
 public:
  explicit Mutator(std::uint64_t seed) : state_(seed) {}

  /// One of the corpus, with a few changes.
  std::string next(const Parser& parser, const std::vector<std::string>& corpus);

 private:
  std::size_t below(std::size_t limit);
  /// Mostly near a byte that is not zero, since rings and buffers are nearly all zeros.
  std::size_t place_in(const std::string& bytes);
  void change(std::string& bytes, const std::string& other);
  void change_number(std::string& bytes, std::size_t at);
  void change_word(std::string& bytes, std::size_t at, const std::string& other);
  void change_integer(std::string& bytes, std::size_t at);

  std::uint64_t state_;
};

}  // namespace lockstep::test
