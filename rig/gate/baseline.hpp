#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

inline constexpr const char* kBaselineFileName = "baseline.txt";

/// The SHA-256 of the outputs of some consecutive rounds.
struct Signature {
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::string digest;

  bool operator==(const Signature&) const = default;
};

struct CaseSignatures {
  std::string name;
  std::string inputs;  ///< Equal only for cases whose outputs can be compared.
  std::vector<Signature> outputs;
};

/// What a run's outputs were, small enough to commit. docs/gating.md has the format.
struct Baseline {
  std::vector<CaseSignatures> cases;

  /// Null if there is no such case.
  [[nodiscard]] const CaseSignatures* find(std::string_view name) const;

  [[nodiscard]] std::string to_text() const;
  /// Throws UsageError, naming the `source` and the line at fault.
  static Baseline from_text(std::string_view text, std::string_view source);
  /// From a baseline file, or a run's folder. Throws UsageError.
  static Baseline read(const std::filesystem::path& path);
};

}  // namespace lockstep
