#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "rig/options.hpp"
#include "rig/workloads/matrix.hpp"

namespace lockstep {

inline constexpr const char* kPairsFolderName = "pairs";

/// One pair's part of a job's work. A pair that is alone has all of it.
struct Share {
  int pair = 0;
  int pairs = 1;
  Sharing sharing = Sharing::cases;

  /// As the options say, or else seeds for a soak.
  static Sharing sharing_in(const RunOptions& options) {
    return options.sharing.value_or(options.duration ? Sharing::seeds : Sharing::cases);
  }

  /// Throws UsageError for options that so many pairs can't follow.
  static Share of(const RunOptions& options, int pair, int pairs);

  /// The options with which a pair that is alone would make the same inputs.
  [[nodiscard]] RunOptions options_from(RunOptions of_job) const;

  /// Cases are dealt out in turn. Throws UsageError if some pair would have none.
  [[nodiscard]] std::vector<const Case*> cases_in(const Matrix& matrix) const;
  /// How many all the pairs run together.
  [[nodiscard]] std::size_t cases_of_job(const Matrix& matrix) const;
};

/// Where a pair keeps its events and timings: for a pair that is alone, the run's folder itself.
std::filesystem::path pair_folder_in(const std::filesystem::path& run, int pair, int pairs);

}  // namespace lockstep
