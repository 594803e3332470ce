#include "rig/bundle/engine_bundle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "checks/live/kept_inputs.hpp"
#include "checks/live/ring_image.hpp"
#include "rig/bundle/bundle.hpp"
#include "rig/bundle/inputs_writer.hpp"
#include "rig/bundle/round_state.hpp"
#include "rig/workloads/derived_source.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// Both ranks' rings of one context.
class RingPair {
 public:
  explicit RingPair(std::array<RingImage, 2> images)
      : images_(std::move(images)),
        results_(spec(0).watches),
        constants_(spec(0).watches, Part::constants),
        inputs_{Layout(spec(0).watches, Part::inputs), Layout(spec(1).watches, Part::inputs)} {}

  /// Empty unless both still have the round.
  [[nodiscard]] std::optional<std::array<RoundRecord, 2>> records(std::uint64_t round) const {
    std::array records{images_[0].record(round), images_[1].record(round)};
    if (records[0].results.empty() || records[1].results.empty()) return std::nullopt;
    return records;
  }

  void write_state(const fs::path& folder, const std::array<RoundRecord, 2>& both) const {
    RoundState state(static_cast<std::int64_t>(both[0].round), results_in(both));
    if (has_inputs(both)) state.add(inputs_in(both));
    state.write(folder);
  }

  /// Sets the split, if they can be written.
  bool write_inputs_of(const fs::path& file, const std::array<RoundRecord, 2>& both,
                       Settings& options) const {
    if (spec(0).promise.level == PromiseLevel::agree || !has_inputs(both)) return false;
    const EngineOracle oracle(spec(0), inputs_, {&constants_, images_[0].constants()});
    const Snapshot results = results_in(both)[0];
    RoundInputs inputs =
        oracle.round(inputs_in(both), Draft::in(results).value(), results.header().live_rows);
    const int vocab_size = oracle.oracle().vocab_size();
    const int batch = std::max(inputs.live_rows, 1);
    if (batch > kMaxBatch || inputs.depth > kMaxDepth || vocab_size < kSupport ||
        vocab_size > kMaxVocab)
      return false;
    const OracleModel& model = oracle.oracle().scorer().model();
    write_inputs(file,
                 {.shapes = {{batch, inputs.depth}},
                  .rounds = 1,
                  .vocab_size = vocab_size,
                  .columns = vocab_size,
                  .markov = std::make_shared<MarkovWeights>(
                      MarkovWeights{model.markov_rank,
                                    {model.markov_in.begin(), model.markov_in.end()},
                                    {model.markov_out.begin(), model.markov_out.end()}}),
                  .source = DerivedSource::of([&inputs](std::int64_t, Shape) { return inputs; })});
    if (oracle.split() > 0 && oracle.split() < vocab_size)
      options["--split"] = fmt::to_string(oracle.split());
    return true;
  }

 private:
  [[nodiscard]] const ContextSpec& spec(int rank) const { return images_.at(rank).spec(); }
  static bool has_inputs(const std::array<RoundRecord, 2>& both) {
    return !both[0].inputs.empty() && !both[1].inputs.empty();
  }
  [[nodiscard]] SnapshotPair results_in(const std::array<RoundRecord, 2>& both) const {
    return {{{&results_, both[0].results}, {&results_, both[1].results}}};
  }
  [[nodiscard]] SnapshotPair inputs_in(const std::array<RoundRecord, 2>& both) const {
    return {{{&inputs_[0], both[0].inputs}, {&inputs_[1], both[1].inputs}}};
  }

  std::array<RingImage, 2> images_;
  Layout results_;
  Layout constants_;
  std::array<Layout, 2> inputs_;
};

std::optional<RingPair> rings_of(const std::string& context, const std::vector<fs::path>& files) {
  std::array<std::optional<RingImage>, 2> images;
  for (const fs::path& file : files) {
    const RingImage image(file);
    if (image.spec().name == context) images.at(image.spec().rank) = image;
  }
  if (!images[0] || !images[1] || images[0]->spec().terms() != images[1]->spec().terms())
    return std::nullopt;
  return RingPair({*images[0], *images[1]});
}

}  // namespace

bool write_engine_bundle(const fs::path& folder, const std::vector<fs::path>& ring_files,
                         const Result& result) {
  const Finding& first = result.findings.front();
  Bundle bundle{.findings = result.findings};
  fs::create_directories(folder);
  if (const auto rings = rings_of(first.case_name, ring_files); rings && first.round) {
    for (std::int64_t round = std::max<std::int64_t>(*first.round - RoundState::kReach, 0);
         round <= *first.round + RoundState::kReach; ++round) {
      const auto both = rings->records(round);
      if (both) rings->write_state(folder, *both);
      if (both && round == first.round) {
        bundle.has_inputs =
            rings->write_inputs_of(folder / Bundle::kInputsName, *both, bundle.options);
      }
    }
  }
  bundle.write(folder, result, {});
  return bundle.has_inputs;
}

}  // namespace lockstep
