#include "tests/fuzz/mutator.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "base/hash.hpp"

namespace lockstep::test {
namespace {

constexpr auto kEdgeNumbers = std::to_array<std::string_view>({"0",
                                                               "1",
                                                               "2",
                                                               "-1",
                                                               "33",
                                                               "257",
                                                               "65536",
                                                               "2147483647",
                                                               "2147483648",
                                                               "-2147483648",
                                                               "4294967296",
                                                               "4000000000000000000",
                                                               "100000000000000000",
                                                               "9223372036854775807",
                                                               "-9223372036854775808",
                                                               "18446744073709551615",
                                                               "0.5",
                                                               "1e300",
                                                               "1e-320",
                                                               "nan"});
constexpr auto kOddWords = std::to_array<std::string_view>(
    {"null", "true", "[]", "{}", "\"\"", "[[[[[[[[[[[[[[[[[[", ",", "\"", "\\", "\n", "\r", "\xFF",
     "\xEF\xBB\xBF", "\\u0000", "{0}", "/"});

/// From `at`, the start and the length of the next run of bytes that are not `separators`.
std::pair<std::size_t, std::size_t> run_in(const std::string& bytes, std::size_t at,
                                           const char* separators) {
  const std::size_t first = bytes.find_last_of(separators, at) + 1;
  return {first, std::min(bytes.find_first_of(separators, first), bytes.size()) - first};
}

}  // namespace

std::string Mutator::next(const Parser& parser, const std::vector<std::string>& corpus) {
  std::string bytes = corpus[below(corpus.size())];
  do {
    change(bytes, corpus[below(corpus.size())]);
  } while (below(3) == 0);
  if (parser.mend && below(4) > 0) parser.mend(bytes);
  return bytes;
}

std::size_t Mutator::below(std::size_t limit) {
  state_ = mix64(state_);
  return limit == 0 ? 0 : state_ % limit;
}

std::size_t Mutator::place_in(const std::string& bytes) {
  std::size_t at = below(bytes.size());
  for (int tries = 0; tries < 200 && bytes[at] == '\0'; ++tries) at = below(bytes.size());
  return std::min(bytes.size(), at + (below(2) == 0 ? 0 : below(16)));
}

void Mutator::change(std::string& bytes, const std::string& other) {
  const std::size_t at = place_in(bytes);
  const std::size_t length = 1 + below(std::size_t{1} << below(8));
  switch (below(16)) {
    case 0:
      return bytes.resize(at);
    case 1:
      return void(bytes.erase(at, length));
    case 2:
      return void(bytes.insert(at, other, place_in(other), length));
    case 3:
      return void(bytes.replace(at, 1, 1, static_cast<char>(below(256))));
    case 4: {
      const auto [first, size] = run_in(bytes, at, "\n");
      return void(bytes.erase(first, size + 1));
    }
    case 5: {
      const auto [first, size] = run_in(other, place_in(other), "\n");
      return void(bytes.insert(run_in(bytes, at, "\n").first, other, first, size + 1));
    }
    case 6:
    case 7:
    case 8:
      return change_integer(bytes, at);
    case 9:
    case 10:
    case 11:
      return change_word(bytes, at, other);
    default:
      return change_number(bytes, at);
  }
}

/// One in decimal digits.
void Mutator::change_number(std::string& bytes, std::size_t at) {
  const std::size_t first = bytes.find_first_of("0123456789", at);
  if (first == std::string::npos) return change_integer(bytes, at);
  const std::size_t start = bytes.find_last_not_of("0123456789", first) + 1;
  bytes.replace(start, bytes.find_first_not_of("0123456789.", start) - start,
                kEdgeNumbers.at(below(kEdgeNumbers.size())));
}

void Mutator::change_word(std::string& bytes, std::size_t at, const std::string& other) {
  const char* separators = below(2) == 0 ? " \n,:=[]{}()" : " \n,:=[]{}()\"'/_";
  const auto [first, size] = run_in(bytes, at, separators);
  const auto [from, taken] = run_in(other, place_in(other), separators);
  bytes.replace(first, std::min<std::size_t>(size, 100),
                below(2) == 0 ? kOddWords.at(below(kOddWords.size()))
                              : std::string_view(other).substr(from, taken).substr(0, 100));
}

/// One in little-endian bytes: to a power of two, or a little from that or from what it was.
void Mutator::change_integer(std::string& bytes, std::size_t at) {
  const std::size_t width = std::size_t{1} << below(4);
  if (below(2) == 0) at -= at % width;
  if (at + width > bytes.size()) return;
  std::uint64_t value = 0;
  if (const std::size_t kind = below(3); kind == 0) {
    std::memcpy(&value, &bytes[at], width);
  } else if (kind == 1) {
    value = std::uint64_t{1} << (below(2) == 0 ? 8 * width - 1 : below(8 * width));
  }
  value += below(5) - 2;
  std::memcpy(&bytes[at], &value, width);
}

}  // namespace lockstep::test
