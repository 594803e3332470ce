#include "tests/support/cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "base/safetensors.hpp"
#include "rig/plan/matrix.hpp"
#include "rig/workloads/workload.hpp"

namespace lockstep::test {

namespace fs = std::filesystem;

Case case_of(const CaseOptions& options) {
  return make_matrix(options, options.splits.empty() ? 2 : options.splits.front().ranks())
      .cases.front();
}

Case random_case(std::uint64_t seed, int work, int ranks) {
  std::uint64_t draws = 0;
  const auto below = [&](std::size_t limit) {
    return static_cast<int>(hash_of(seed, ++draws) % limit);
  };
  // Every order of magnitude is about as likely.
  const auto size = [&](int least, int most) {
    const int span = std::max(most - least + 1, 1);
    return least + below(std::max(span >> below(std::bit_width(static_cast<unsigned>(span))), 1));
  };
  const int batch = size(1, kMaxBatch);
  const int depth = size(1, kMaxDepth);
  const int vocab = kSupport + size(0, std::min(work / (batch * depth), 300'000)) + below(64);
  std::set<int> starts;
  while (std::ssize(starts) < ranks - 1) {
    const std::array some{1, vocab - 1, vocab / 2, 1 + below(vocab - 1), 1 + below(vocab - 1)};
    starts.insert(some.at(below(some.size())));
  }
  const std::vector<std::string> workloads = drafters_workloads();
  return case_of({.workloads = {workloads[seed % workloads.size()]},
                  .batches = {batch},
                  .depths = {depth},
                  .splits = {Split{{starts.begin(), starts.end()}}},
                  .vocab_size = vocab,
                  .markov_rank = size(1, std::min(kMaxMarkovRank, work * 8 / vocab)),
                  .rounds = 3,
                  .seed = seed});
}

std::vector<std::string> drafters_workloads() {
  std::vector<std::string> names;
  for (const Workload& workload : all_workloads()) {
    if (workload.audience != Audience::verifiers) names.emplace_back(workload.name);
  }
  return names;
}

Case biased_case(const std::string& workload, int vocab_size, float scale) {
  CaseOptions options{.workloads = {"model"},
                      .batches = {2},
                      .depths = {2},
                      .splits = {Split{{vocab_size - 40}}},
                      .vocab_size = vocab_size,
                      .markov_rank = 3,
                      .rounds = 2};
  auto weights = std::make_shared<MarkovWeights>(*case_of(options).markov);
  for (Bf16& weight : weights->out) weight = to_bf16(widen(weight) * scale);
  options.workloads = {workload};
  Case of = case_of(options);
  of.markov = weights;
  return of;
}

std::vector<Case> cases_that_the_bias_decides() {
  std::vector<Case> cases;
  for (const char* workload : {"model", "cached", "ties", "flat", "sorted", "masked", "striped",
                               "narrow", "magnitudes", "outliers", "strided", "plateau"}) {
    for (const int vocab_size : {20'001, 70'003}) {
      for (const float scale : {0x1p-8F, 1.0F, 16.0F})
        cases.push_back(biased_case(workload, vocab_size, scale));
    }
  }
  for (const Bf16 invalid : {kBf16Nan, kBf16Infinity}) {
    for (const char* workload : {"model", "masked"}) {
      Case& of = cases.emplace_back(biased_case(workload, 60'000, 1));
      auto weights = std::make_shared<MarkovWeights>(*of.markov);
      weights->out.at(std::size_t{54'321} * weights->rank) = invalid;
      of.markov = weights;
    }
  }
  return cases;
}

std::string describe(const Case& of) {
  return fmt::format("{}, batch {}, depth {}, vocabulary {}, split {}, Markov rank {}", of.workload,
                     of.largest().batch, of.largest().depth, of.vocab_size,
                     of.splits.front().to_text(), of.markov->rank);
}

std::vector<std::string> vector_names() {
  std::vector<std::string> names;
  for (const auto& file : fs::directory_iterator(LOCKSTEP_SOURCE_DIR "/tests/vectors")) {
    const fs::path stem = file.path().stem();
    if (stem.extension() == ".expected") names.push_back(stem.stem());
  }
  std::ranges::sort(names);
  return names;
}

fs::path vector_input(const std::string& name) {
  return LOCKSTEP_SOURCE_DIR "/tests/vectors/" + name + ".safetensors";
}

fs::path vector_answer(const std::string& name) { return vector_input(name + ".expected"); }

Case vector_case(const std::string& name, const Split& split) {
  return case_of({.splits = {split}, .input = vector_input(name)});
}

std::vector<Split> splits_to_try(int vocab_size) {
  Split lopsided{std::vector<int>(kMaxRanks - 1)};
  std::iota(lopsided.starts.begin(), lopsided.starts.end(), 1);
  return {{{1}},
          {{vocab_size - 1}},
          {{vocab_size / 2}},
          {{vocab_size / 3 | 1}},
          Split::even(vocab_size, 1),
          {{vocab_size / 3 | 1, vocab_size - 1}},
          Split::even(vocab_size, 4),
          Split::even(vocab_size, 8),
          Split::even(vocab_size, kMaxRanks),
          lopsided};
}

Picks saved_picks(const fs::path& path) {
  const SafetensorsReader file(path);
  const auto tensor = [&file](const char* name) { return file.find(name).value(); };
  Picks picks(tensor("tokens").spec->count());
  for (std::size_t cell = 0; cell < picks.size(); ++cell) {
    picks[cell] = {.error = tensor("error").integer(cell), .token = tensor("tokens").integer(cell)};
    for (std::size_t place = cell * kSupport; place < (cell + 1) * kSupport; ++place) {
      picks[cell].ids.push_back(tensor("ids").integer(place));
      picks[cell].q.push_back(tensor("q").real(place));
    }
  }
  return picks;
}

}  // namespace lockstep::test
