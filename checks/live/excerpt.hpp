#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

/// One rank's record of one round.
struct RoundRecord {
  std::uint64_t round = 0;
  std::vector<std::byte> results;
  std::vector<std::byte> inputs;  ///< Empty if they are no longer kept.
};

/// What one rank has to tell of one context.
struct Excerpt {
  std::string name;
  std::string description;     ///< ContextSpec::to_json()
  std::uint64_t finished = 0;  ///< The rounds that it has done.
  /// The last of those, in order. Any others since the excerpt before were overwritten.
  std::vector<RoundRecord> records;
};

std::vector<std::byte> pack_excerpts(const std::vector<Excerpt>& excerpts);
/// Throws UsageError for other bytes.
std::vector<Excerpt> unpack_excerpts(std::span<const std::byte> bytes);

}  // namespace lockstep
