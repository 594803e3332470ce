#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <array>
#include "kernels/bias_table.hpp"
#include "kernels/problem.hpp"
#include "rig/workloads/case.hpp"
#include "rig/workloads/recipe.hpp"

namespace lockstep {

inline constexpr int kReferenceVocab = 129280;
inline constexpr int kReferenceMarkovRank = 256;
inline constexpr Shape kReferenceShape{4, 5};

/// Whether made-up Markov sums depend on the order of their terms.
enum class MarkovSums { ordered, any_order };
inline constexpr std::array<std::string_view, 2> kMarkovSumsNames{"ordered", "any-order"};

constexpr std::string_view name_of(MarkovSums sums) {
  return kMarkovSumsNames.at(static_cast<std::size_t>(sums));
}

enum class Sampling { sampled, greedy, mixed };
enum class BiasUse { none, hits_and_misses, hits, misses };

/// Whose default matrix has a workload. Drafters and accept steps can't run each other's.
enum class Audience { all, with_bias, sampled, verifiers };

/// A kind of made-up input, and its place in the default matrix. Baselines and bundles depend on
/// its rounds, so those never change once it is released.
struct Workload {
  std::string_view name;
  std::string_view description;
  /// It has a case for each shape, vocabulary and Markov rank.
  std::vector<Shape> shapes;
  Pattern pattern = Pattern::model;
  BiasUse bias = BiasUse::none;
  Sampling sampling = Sampling::sampled;
  std::vector<int> vocab_sizes{kReferenceVocab};
  std::vector<int> markov_ranks{kReferenceMarkovRank};
  std::int64_t rounds = 24;
  int times_on_gpu = 1;  ///< There it has so many times the rounds, which the host can't afford.
  int padding_columns = 0;
  bool padding_rows = false;
  bool uneven = false;           ///< It runs at lopsided splits, and not at the middle.
  bool switching = false;        ///< Its shapes are one case, and not a case each.
  bool any_temperature = false;  ///< From all of the contract's range.
  bool new_requests = false;     ///< A row passes to another request every few rounds.
  /// It is there for its sizes. An option replaces only the size that it names, and the default
  /// matrix leaves out a case that the options make unfit.
  bool is_sweep = false;
  Audience audience = Audience::all;
  /// Rises with each release that adds workloads, which older baselines can't have.
  int generation = 0;
  bool has_f32_logits = false;
  int top_k = 0;  ///< All its requests have this one, and are so hot that all of it matters.
  /// Its requests are samples of one prompt, and so draw alike if they share any noise.
  bool has_one_prompt = false;
  bool gives_bound = false;  ///< In the default matrix it is held to `--bound`.
};

std::span<const Workload> all_workloads();

/// Throws UsageError, with the names that there are.
const Workload& workload_named(std::string_view name);

/// A workload's rounds for one seed.
class SyntheticSource final : public Source {
 public:
  SyntheticSource(Workload workload, int vocab_size, std::uint64_t seed);

  [[nodiscard]] RoundInputs round(std::int64_t round, Shape shape) const override;
  [[nodiscard]] std::optional<LogitRecipe> recipe() const override { return recipe_; }

 private:
  [[nodiscard]] RowInputs live_row(std::int64_t round, int row) const;
  [[nodiscard]] float temperature(std::uint64_t hash, std::uint64_t turn) const;
  [[nodiscard]] std::int32_t anchor(std::uint64_t hash) const;

  Workload workload_;
  LogitRecipe recipe_;
};

/// Fills `out` from column `first` on.
void make_logits(const LogitRow& row, int first, std::span<Bf16> out);

/// Weights that give a bias of about 0.6. No token is marked frequent.
MarkovWeights make_markov_weights(int vocab_size, int rank, std::uint64_t seed, MarkovSums sums);

std::vector<std::int32_t> frequent_tokens(int vocab_size);

}  // namespace lockstep
