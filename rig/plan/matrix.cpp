#include "rig/plan/matrix.hpp"

#include <fmt/format.h>

#include <map>
#include <tuple>

#include "base/error.hpp"
#include "base/number.hpp"
#include "kernels/faults/faulty_wire.hpp"
#include "rig/faults/fault_injector.hpp"
#include "rig/workloads/input_file.hpp"
#include "rig/workloads/requests.hpp"
#include "rig/workloads/workload.hpp"

namespace lockstep {
namespace {

/// Cases with the same weights share them, and so also the tables that are made from them.
class WeightStore {
 public:
  WeightStore(const CaseOptions& options, BiasSupport support)
      : seed_(options.seed),
        sums_(options.markov_sums.value_or(
            support == BiasSupport::any_order ? MarkovSums::any_order : MarkovSums::ordered)),
        drops_bias_(support == BiasSupport::none && !options.markov_rank) {}

  /// For the user, if the weights are not the usual ones.
  [[nodiscard]] std::vector<std::string> notes() const {
    if (has_dropped_bias_)
      return {"the drafter has no Markov bias, so the workloads run without one"};
    return {};
  }

  std::shared_ptr<const MarkovWeights> get(int vocab_size, int wanted_rank, BiasUse use) {
    // The other uses are about the bias itself, so without one they are skipped.
    const bool dropped = drops_bias_ && use == BiasUse::hits_and_misses;
    has_dropped_bias_ = has_dropped_bias_ || dropped;
    const int rank = use == BiasUse::none || dropped ? 0 : wanted_rank;
    const bool cached = rank > 0 && use != BiasUse::misses;
    auto& stored = stored_[{vocab_size, rank, cached}];
    if (!stored) {
      stored = std::make_shared<MarkovWeights>(make_markov_weights(vocab_size, rank, seed_, sums_));
      if (cached) stored->frequent = frequent_tokens(vocab_size);
    }
    return stored;
  }

 private:
  std::uint64_t seed_;
  MarkovSums sums_;
  bool drops_bias_;
  bool has_dropped_bias_ = false;
  std::map<std::tuple<int, int, bool>, std::shared_ptr<MarkovWeights>> stored_;
};

/// Shards of one column, shards that widen, and shards of a few columns after a wide one.
std::vector<Split> uneven_splits(int vocab_size, int ranks) {
  const auto split_at = [=](const auto& start_of) {
    Split split;
    for (int rank = 1; rank < ranks; ++rank) {
      split.starts.push_back(
          std::clamp(start_of(rank), split.first(rank - 1) + 1, vocab_size - (ranks - rank)));
    }
    return split;
  };
  if (ranks == 1) return {Split()};
  return {split_at([](int rank) { return rank; }), split_at([=](int rank) {
            return vocab_size * rank * (rank + 1) / (ranks * (ranks + 1));
          }),
          split_at([=](int rank) { return vocab_size - 17 * (ranks - rank); })};
}

std::vector<Split> splits_for(const CaseOptions& options, int ranks, int vocab_size, bool uneven,
                              std::string_view owner) {
  for (const Split& split : options.splits) {
    if (split.divides(vocab_size)) continue;
    throw UsageError(fmt::format("--split must be 1 to {} for the vocabulary of {}, not {}",
                                 vocab_size - 1, owner, split.to_text()));
  }
  if (!options.splits.empty()) return options.splits;
  return uneven ? uneven_splits(vocab_size, ranks) : std::vector{Split::even(vocab_size, ranks)};
}

std::vector<int> given_or(const std::vector<int>& given, int usual) {
  return given.empty() ? std::vector{usual} : given;
}

std::vector<int> given_or(std::optional<int> given, const std::vector<int>& usual) {
  return given ? std::vector{*given} : usual;
}

std::vector<Shape> shapes_for(const CaseOptions& options, const Workload& workload) {
  const bool keeps_own = workload.is_sweep || (options.batches.empty() && options.depths.empty());
  std::vector<Shape> shapes;
  for (const Shape own : keeps_own ? workload.shapes : std::vector{kReferenceShape}) {
    for (const int batch : given_or(options.batches, own.batch)) {
      for (const int depth : given_or(options.depths, own.depth)) {
        if (std::ranges::count(shapes, Shape{batch, depth}) == 0) shapes.push_back({batch, depth});
      }
    }
  }
  return shapes;
}

bool is_default(const Workload& workload, const CaseOptions& options, const Claims& drafter) {
  // A soak looks for races, and its time is better spent on many small rounds.
  if (workload.is_sweep && options.duration) return false;
  if (drafter.verifier || workload.audience == Audience::verifiers)
    return drafter.verifier && workload.audience == Audience::verifiers;
  if (workload.audience == Audience::with_bias) return drafter.bias != BiasSupport::none;
  return workload.audience == Audience::all || drafter.promise.level == PromiseLevel::sampled;
}

class CaseMaker {
 public:
  CaseMaker(const CaseOptions& options, int ranks, const Claims& drafter)
      : options_(&options), ranks_(ranks), drafter_(&drafter), weights_(options, drafter.bias) {}

  void add(const Workload& workload) {
    if (drafter_->verifier.has_value() != (workload.audience == Audience::verifiers)) {
      throw UsageError(fmt::format("the workload {} is not for a {}; see 'lockstep check --help'",
                                   workload.name, drafter_->kind()));
    }
    for (const int vocab_size : given_or(options_->vocab_size, workload.vocab_sizes)) {
      for (const int rank : given_or(options_->markov_rank, workload.markov_ranks))
        add_at(workload, vocab_size, rank);
    }
  }

  /// The workload that gives the bound, on a real model's logits.
  void add_on(const std::shared_ptr<const LogitsFile>& file) {
    file_ = file;
    add_at(workload_named("accept"), file->vocab_size(), 0);
  }

  [[nodiscard]] Matrix matrix() const {
    Matrix matrix{cases_, weights_.notes()};
    if (left_out_ > 0) {
      matrix.notes.push_back(fmt::format(
          "the default matrix lacks {} that these options would make too large, or --split can't "
          "divide",
          counted(left_out_, "case")));
    }
    return matrix;
  }

 private:
  [[nodiscard]] bool is_unfit(const Workload& workload, Shape shape, int vocab_size) const {
    constexpr std::size_t kMostLogits = std::size_t{1} << 27;
    const auto is_too_high = [vocab_size](const Split& split) {
      return !split.divides(vocab_size);
    };
    return workload.is_sweep && options_->workloads.empty() &&
           (shape.cells() * vocab_size > kMostLogits ||
            std::ranges::any_of(options_->splits, is_too_high));
  }

  [[nodiscard]] std::optional<double> bound_of(const Workload& workload) const {
    constexpr double kUsualBound = 0.01;
    const bool is_named = !options_->workloads.empty() && workload.sampling != Sampling::greedy;
    if (!workload.gives_bound && !is_named) return std::nullopt;
    return drafter_->verifier ? options_->bound.value_or(kUsualBound) : options_->bound;
  }

  void add_at(const Workload& workload, int vocab_size, int markov_rank) {
    std::vector<Shape> shapes = shapes_for(*options_, workload);
    left_out_ += static_cast<int>(
        std::erase_if(shapes, [&](Shape shape) { return is_unfit(workload, shape, vocab_size); }));
    if (shapes.empty()) return;

    const std::optional<double> bound = bound_of(workload);
    const bool is_open_ended = options_->duration || bound;
    Case whole{
        .name = std::string(workload.name),
        .workload = std::string(workload.name),
        .shapes = shapes,
        .rounds = options_->rounds.value_or(is_open_ended ? kMaxRounds : workload.rounds),
        .vocab_size = vocab_size,
        .columns = vocab_size + workload.padding_columns,
        .splits = splits_for(*options_, ranks_, vocab_size, workload.uneven,
                             fmt::format("the workload {}", workload.name)),
        .markov = weights_.get(vocab_size, markov_rank, workload.bias),
        .source = std::make_shared<SyntheticSource>(workload, vocab_size, options_->seed),
        .generation = options_->workloads.empty() ? workload.generation : 0,
        .bound = bound,
        .times_on_gpu = options_->rounds || is_open_ended ? 1 : workload.times_on_gpu,
    };
    if (drafter_->verifier) {
      whole.source = whole.requests = std::make_shared<Requests>(
          workload, vocab_size, options_->seed, *drafter_->verifier, file_);
    }
    if (workload.switching) return cases_.push_back(whole);
    for (const Shape shape : shapes) {
      Case& one = cases_.emplace_back(whole);
      one.shapes = {shape};
      one.name = name_at_shape(workload.name, shape);
      if (workload.vocab_sizes.size() > 1) one.name += fmt::format("-v{}", vocab_size);
      if (workload.markov_ranks.size() > 1) one.name += fmt::format("-r{}", markov_rank);
    }
  }

  const CaseOptions* options_;
  int ranks_;
  const Claims* drafter_;
  std::shared_ptr<const LogitsFile> file_;
  WeightStore weights_;
  std::vector<Case> cases_;
  int left_out_ = 0;
};

Matrix matrix_of_workloads(const CaseOptions& options, int ranks, const Claims& drafter) {
  CaseMaker maker(options, ranks, drafter);
  for (const Workload& workload : all_workloads()) {
    if (options.workloads.empty() && is_default(workload, options, drafter)) maker.add(workload);
  }
  for (const std::string& name : options.workloads) maker.add(workload_named(name));
  return maker.matrix();
}

Matrix matrix_of_logits(const CaseOptions& options, int ranks, const Claims& verifier) {
  const auto file = std::make_shared<LogitsFile>(options.input);
  CaseMaker maker(options, ranks, verifier);
  maker.add_on(file);
  Matrix matrix = maker.matrix();
  matrix.input_fingerprint = fingerprint(file->bytes());
  return matrix;
}

Matrix matrix_of_file(const CaseOptions& options, int ranks) {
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
      .splits = splits_for(options, ranks, file->vocab_size(), false, options.input.string()),
      .markov = weights,
      .source = file,
  };
  return {{only}, file->notes(), fingerprint(file->bytes())};
}

}  // namespace

bool Matrix::is_gated(const Case& one) const {
  const auto is_as_new = [&](const Case& other) {
    return other.generation >= one.generation && recorded->find(other.name) != nullptr;
  };
  return recorded && std::ranges::any_of(cases, is_as_new);
}

Matrix make_matrix(const CaseOptions& options, int ranks, const Claims& drafter) {
  Matrix matrix = options.input.empty() ? matrix_of_workloads(options, ranks, drafter)
                  : drafter.verifier    ? matrix_of_logits(options, ranks, drafter)
                                        : matrix_of_file(options, ranks);
  matrix.seed = options.seed;
  matrix.drafter = drafter;
  return matrix;
}

void make_room_for_fault(CheckOptions& options) {
  if (!options.fault) return;
  options.fault->fit_to(options.place.ranks);
  const FaultInfo& info = options.fault->info();
  if (info.kind == FaultKind::epoch_wrap && !options.as_given.contains("--start-epoch"))
    options.rounds.start_epoch = kSignedTagWrap - std::uint64_t{2} * kMaxDepth;

  CaseOptions& cases = options.cases;
  if (!cases.workloads.empty() || !cases.input.empty()) return;
  if (options.drafter.is_verifier) {
    cases.workloads = {std::string(is_of_accept_step(info.kind) ? info.workload : "accept")};
    if (info.kind == FaultKind::rounded_q && !cases.bound) cases.bound = 0.003;  // It is slight.
    return;
  }
  // The best of sorted scores lie in the outer shards.
  const bool needs_own_candidates =
      info.kind == FaultKind::no_shard_offset && options.fault->rank < options.place.ranks - 1;
  cases.workloads = {std::string(needs_own_candidates ? "model" : info.workload)};
  if (cases.batches.empty() && cases.depths.empty()) cases.batches = {kReferenceShape.batch};
  if (info.is_race && !cases.vocab_size) cases.vocab_size = 512;
  if (cases.rounds || cases.duration) return;
  cases.rounds = options.fault->round % kMaxRounds + (info.is_race ? 20'000 : 24);
}

Matrix make_check_matrix(const CheckOptions& options, const Claims& drafter) {
  if (options.cases.bound && !drafter.verifier && drafter.promise.level != PromiseLevel::sampled)
    throw UsageError("--bound needs a --verifier, or a --drafter that promises 'sampled'");
  Matrix matrix = make_matrix(options.cases, options.place.ranks, drafter);
  if (options.cases.bound && !drafter.verifier && !options.cases.input.empty())
    matrix.cases.front().bound = options.cases.bound;
  const auto has_bound = [](const Case& one) { return one.bound.has_value(); };
  if (options.cases.bound.value_or(1) < 1 && std::ranges::none_of(matrix.cases, has_bound))
    throw UsageError("--bound needs a workload that samples, and these are greedy");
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
  if (options.baseline.empty()) return matrix;
  if (!drafter.promise.deterministic) {
    throw UsageError("--baseline needs a drafter that promises to be deterministic");
  }
  matrix.recorded = Baseline::read(options.baseline);
  return matrix;
}

}  // namespace lockstep
