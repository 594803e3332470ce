#include "rig/agreement.hpp"

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/sha256.hpp"
#include "base/shared_library.hpp"

namespace lockstep {
namespace {

template <class T>
std::string text_of(const T& value) {
  if constexpr (requires { name_of(value); }) {
    return std::string(name_of(value));
  } else {
    return fmt::to_string(value);
  }
}

template <class T>
std::string text_of(const std::optional<T>& value) {
  return value ? text_of(*value) : "the default";
}

template <class T>
std::string text_of(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += (text.empty() ? "" : ",") + text_of(value);
  return values.empty() ? "the default" : text;
}

std::string fingerprint_text(std::uint64_t value) {
  return fmt::format("fingerprint {:016x}", value);
}

enum class Among { pair, job };

std::optional<Finding> find_disagreement(const Pair& pair, const Terms& terms, Among among) {
  const bool in_job = among == Among::job;
  // Term by term, since after a difference in the build not even their number need agree.
  for (const auto& [name, mine] : terms) {
    const auto values = in_job ? pair.gather_from_job(mine) : pair.gather_from_pair(mine);
    for (int rank = 1; rank < std::ssize(values); ++rank) {
      if (values[rank] == values[0]) continue;
      return Finding{
          .check = Check::inputs,
          .message = fmt::format("the ranks differ in {0}: {1} on {3} 0, and {2} on {3} {4}", name,
                                 values[0], values[rank], in_job ? "MPI rank" : "rank", rank),
          .expected = values[0],
          .actual = values[rank],
          .pair = in_job ? std::optional(rank / 2) : std::nullopt};
    }
  }
  return std::nullopt;
}

}  // namespace

Terms terms_of(const RunOptions& options, const Matrix& matrix) {
  const std::string recorded = matrix.recorded ? matrix.recorded->to_text() : "";
  return {
      {"the build", "SHA-256 " + sha256_of_file(own_binary())},
      {"--input", options.input.empty() ? "absent" : fingerprint_text(matrix.input_fingerprint)},
      {"--drafter", options.drafter.empty() ? "absent" : "SHA-256 " + matrix.drafter.sha256},
      {"--drafter-option", text_of(options.drafter_options)},
      {"the drafter's name and promise",
       matrix.drafter.name + ", " + matrix.drafter.promise.describe()},
      {"the drafter's backends, links and bias",
       fmt::format("{}; {}; {}", text_of(matrix.drafter.backends), text_of(matrix.drafter.links),
                   name_of(matrix.drafter.bias))},
      {"--backend", text_of(options.backend)},
      {"--link", text_of(options.links)},
      {"--mode", text_of(options.modes)},
      {"--mps", text_of(kMpsUseNames.at(static_cast<std::size_t>(options.mps)))},
      {"--no-clusters", options.clusters ? "absent" : "given"},
      {"--share", text_of(options.sharing)},
      {"--workload", text_of(options.workloads)},
      {"--batch", text_of(options.batches)},
      {"--depth", text_of(options.depths)},
      {"--split", text_of(options.splits)},
      {"--vocab", text_of(options.vocab_size)},
      {"--markov-rank", text_of(options.markov_rank)},
      {"--markov-sums", text_of(options.markov_sums)},
      {"--rounds", text_of(options.rounds)},
      {"--duration", options.duration ? text_of(options.duration->count()) : "absent"},
      {"--jitter",
       options.jitter_of(0).is_on ? "seed " + text_of(options.jitter_of(0).seed) : "absent"},
      {"--seed", text_of(options.seed)},
      {"--drain-every", text_of(options.drain_every)},
      {"--oracle-every", text_of(options.oracle_every)},
      {"--start-epoch", text_of(options.start_epoch)},
      {"--inject", options.fault ? options.fault->to_text() : "absent"},
      {"--timeout", text_of(options.timeout.count())},
      {"--prepare-timeout", text_of(options.prepare_timeout.count())},
      {"--baseline", matrix.recorded
                         ? fingerprint_text(fingerprint(std::as_bytes(std::span(recorded))))
                         : "absent"},
      {"--profile", options.profile ? "given" : "absent"},
      {"--require", text_of(options.required)},
      {"--save", options.save.empty() ? "absent" : "given"},
  };
}

std::optional<Finding> check_agreement(const Pair& pair, const Terms& terms) {
  return find_disagreement(pair, terms, Among::pair);
}

std::optional<Finding> check_job_agreement(const Pair& pair, const Terms& terms) {
  return find_disagreement(pair, terms, pair.count() == 1 ? Among::pair : Among::job);
}

}  // namespace lockstep
