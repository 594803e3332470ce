#include "rig/workloads/matrix.hpp"

#include <fmt/format.h>

#include <map>
#include <tuple>

#include "base/error.hpp"
#include "rig/faults/faulty_inputs.hpp"
#include "rig/workloads/input_file.hpp"
#include "rig/workloads/synthetic.hpp"

namespace lockstep {
namespace {

/// Cases with the same weights share them, and so also the tables that are made from them.
class WeightStore {
 public:
  WeightStore(const RunOptions& options, BiasSupport support)
      : rank_(options.markov_rank.value_or(kReferenceMarkovRank)),
        seed_(options.seed),
        sums_(options.markov_sums.value_or(
            support == BiasSupport::any_order ? MarkovSums::any_order : MarkovSums::ordered)),
        drops_bias_(support == BiasSupport::none && !options.markov_rank) {}

  /// For the user, if the weights are not the usual ones.
  [[nodiscard]] std::vector<std::string> notes() const {
    if (has_dropped_bias_)
      return {"the drafter has no Markov bias, so the workloads run without one"};
    return {};
  }

  std::shared_ptr<const MarkovWeights> get(int vocab_size, BiasUse use) {
    // The other uses are about the bias itself, so without one they are skipped.
    const bool dropped = drops_bias_ && use == BiasUse::hits_and_misses;
    has_dropped_bias_ = has_dropped_bias_ || dropped;
    const int rank = use == BiasUse::none || dropped ? 0 : rank_;
    const bool cached = rank > 0 && use != BiasUse::misses;
    auto& stored = stored_[{vocab_size, rank, cached}];
    if (!stored) {
      stored = std::make_shared<MarkovWeights>(make_markov_weights(vocab_size, rank, seed_, sums_));
      if (cached) stored->frequent = frequent_tokens(vocab_size);
    }
    return stored;
  }

 private:
  int rank_;
  std::uint64_t seed_;
  MarkovSums sums_;
  bool drops_bias_;
  bool has_dropped_bias_ = false;
  std::map<std::tuple<int, int, bool>, std::shared_ptr<MarkovWeights>> stored_;
};

std::vector<int> splits_for(const RunOptions& options, int vocab_size, bool uneven,
                            std::string_view owner) {
  for (const int split : options.splits) {
    if (split < vocab_size) continue;
    throw UsageError(fmt::format("--split must be 1 to {} for the vocabulary of {}, not {}",
                                 vocab_size - 1, owner, split));
  }
  if (!options.splits.empty()) return options.splits;
  if (uneven) return {1, vocab_size / 3, vocab_size - 17};
  return {vocab_size / 2};
}

std::vector<Shape> shapes_for(const RunOptions& options, const Workload& workload) {
  if (options.batches.empty() && options.depths.empty()) return workload.shapes;
  const auto given_or = [](const std::vector<int>& given, int usual) {
    return given.empty() ? std::vector{usual} : given;
  };
  std::vector<Shape> shapes;
  for (const int batch : given_or(options.batches, kReferenceShape.batch)) {
    for (const int depth : given_or(options.depths, kReferenceShape.depth)) {
      shapes.push_back({batch, depth});
    }
  }
  return shapes;
}

void add_cases(const RunOptions& options, const Workload& workload, WeightStore& weights,
               std::vector<Case>& cases) {
  const int vocab_size = options.vocab_size.value_or(workload.vocab_size);
  const Case whole{
      .name = std::string(workload.name),
      .workload = std::string(workload.name),
      .shapes = shapes_for(options, workload),
      .rounds = options.rounds.value_or(options.duration ? kMaxRounds : workload.rounds),
      .vocab_size = vocab_size,
      .columns = vocab_size + workload.padding_columns,
      .splits = splits_for(options, vocab_size, workload.uneven,
                           fmt::format("the workload {}", workload.name)),
      .markov = weights.get(vocab_size, workload.bias),
      .source = std::make_shared<SyntheticSource>(workload, vocab_size, options.seed),
  };
  if (workload.switching) return cases.push_back(whole);
  for (const Shape shape : whole.shapes) {
    Case& one = cases.emplace_back(whole);
    one.name = name_at_shape(workload.name, shape);
    one.shapes = {shape};
  }
}

Matrix matrix_of_workloads(const RunOptions& options, const Claims& drafter) {
  Matrix matrix;
  WeightStore weights(options, drafter.bias);
  if (options.workloads.empty()) {
    for (const Workload& workload : all_workloads()) {
      if (workload.for_sampled && drafter.promise.level != PromiseLevel::sampled) continue;
      add_cases(options, workload, weights, matrix.cases);
    }
  }
  for (const std::string& name : options.workloads) {
    add_cases(options, workload_named(name), weights, matrix.cases);
  }
  matrix.notes = weights.notes();
  return matrix;
}

Matrix matrix_of_file(const RunOptions& options) {
  const auto file = std::make_shared<InputFile>(options.input, options.seed);
  const auto weights = std::make_shared<MarkovWeights>(file->markov_weights());
  if (weights->rank > 0) weights->frequent = frequent_tokens(file->vocab_size());
  const Case only{
      .name = "input",
      .workload = "input",
      .shapes = {file->shape()},
      .rounds = file->rounds(),
      .vocab_size = file->vocab_size(),
      .columns = file->columns(),
      .splits = splits_for(options, file->vocab_size(), false, options.input.string()),
      .markov = weights,
      .source = file,
  };
  return {{only}, file->notes(), fingerprint(file->bytes())};
}

}  // namespace

Matrix make_matrix(const RunOptions& options, const Claims& drafter) {
  Matrix matrix =
      options.input.empty() ? matrix_of_workloads(options, drafter) : matrix_of_file(options);
  if (!options.save.empty() && (matrix.cases.size() > 1 || matrix.cases[0].shapes.size() > 1)) {
    throw UsageError(
        "--save needs a single case of one shape: give --input, or one --workload, --batch and "
        "--depth");
  }
  const std::int64_t longest = std::ranges::max(matrix.cases, {}, &Case::rounds).rounds;
  if (options.fault && options.fault->round >= longest) {
    throw UsageError(
        fmt::format("--inject names round {}, but the last round is {}; raise --rounds",
                    options.fault->round, longest - 1));
  }
  if (options.fault) {
    for (Case& one : matrix.cases) plant_in_case(*options.fault, drafter, one);
  }
  matrix.seed = options.seed;
  matrix.drafter = drafter;
  if (options.baseline.empty()) return matrix;
  if (!drafter.promise.deterministic) {
    throw UsageError("--baseline needs a drafter that promises to be deterministic");
  }
  matrix.recorded = Baseline::read(options.baseline);
  return matrix;
}

}  // namespace lockstep
