#include "rig/share.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/number.hpp"

namespace lockstep {

Share Share::of(const RunOptions& options, int pair, int pairs) {
  if (pairs == 1) return {};
  const Sharing sharing = sharing_in(options);
  if (!options.save.empty())
    throw UsageError("--save writes the outputs of one pair; use mpirun -np 2");
  if (sharing == Sharing::seeds && !options.baseline.empty())
    throw UsageError("--baseline is of one seed, and can't be used with --share seeds");
  return {pair, pairs, sharing};
}

RunOptions Share::options_from(RunOptions of_job) const {
  if (sharing != Sharing::seeds) return of_job;
  of_job.seed += pair;
  if (of_job.jitter_seed) {
    *of_job.jitter_seed += pair;
    of_job.as_given["--jitter-seed"] = fmt::to_string(*of_job.jitter_seed);
  }
  return of_job;
}

std::vector<const Case*> Share::cases_in(const Matrix& matrix) const {
  const std::size_t count = matrix.cases.size();
  const bool deals = sharing == Sharing::cases;
  if (deals && std::cmp_less(count, pairs)) {
    throw UsageError(fmt::format(
        "{} pairs can't share {}; use mpirun -np {}, or give each pair a seed with --share seeds",
        pairs, counted(std::ssize(matrix.cases), "case"), 2 * count));
  }
  std::vector<const Case*> own;
  for (std::size_t index = deals ? pair : 0; index < count; index += deals ? pairs : 1)
    own.push_back(&matrix.cases[index]);
  return own;
}

std::size_t Share::cases_of_job(const Matrix& matrix) const {
  return matrix.cases.size() * (sharing == Sharing::seeds ? pairs : 1);
}

std::filesystem::path pair_folder_in(const std::filesystem::path& run, int pair, int pairs) {
  return pairs == 1 || run.empty() ? run : run / kPairsFolderName / std::to_string(pair);
}

}  // namespace lockstep
