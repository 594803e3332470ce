#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/problem.hpp"
#include "rig/workloads/recipe.hpp"

namespace lockstep {

inline constexpr int kReferenceVocab = 129280;
inline constexpr int kReferenceMarkovRank = 256;
inline constexpr Shape kReferenceShape{4, 5};

enum class Sampling { sampled, greedy, mixed };
enum class BiasUse { none, hits_and_misses, hits, misses };

/// A kind of made-up input, and its place in the default matrix.
struct Workload {
  std::string_view name;
  std::string_view description;
  std::vector<Shape> shapes;
  Pattern pattern = Pattern::model;
  BiasUse bias = BiasUse::none;
  Sampling sampling = Sampling::sampled;
  int vocab_size = kReferenceVocab;
  std::int64_t rounds = 24;
  int padding_columns = 0;
  bool padding_rows = false;
  bool uneven = false;     ///< It runs at lopsided splits, and not at the middle.
  bool switching = false;  ///< Its shapes are one case, and not a case each.
  /// The default matrix has it only for a drafter that promises `sampled`.
  bool for_sampled = false;
};

std::span<const Workload> all_workloads();

/// Throws UsageError, with the names that there are.
const Workload& workload_named(std::string_view name);

}  // namespace lockstep
