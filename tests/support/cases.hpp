#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "rig/plan/options.hpp"
#include "rig/workloads/case.hpp"
#include "tests/support/local_group.hpp"

namespace lockstep::test {

/// The first case that the options give.
Case case_of(const CaseOptions& options);

/// Any workload at any shape, split of so many ranks and Markov rank, with up to about `work`
/// scores a round.
Case random_case(std::uint64_t seed, int work, int ranks = 2);

std::vector<std::string> drafters_workloads();

/// A workload's logits with a bias that it may not have, scaled by a power of two. Rank 0 has all
/// but 40 of the columns.
Case biased_case(const std::string& workload, int vocab_size, float scale);

/// Those in which the best scores are not at the best logits, or an invalid one hides among the
/// worst.
std::vector<Case> cases_that_the_bias_decides();

std::string describe(const Case& of);

/// The known answers in tests/vectors.
std::vector<std::string> vector_names();
std::filesystem::path vector_input(const std::string& name);
std::filesystem::path vector_answer(const std::string& name);
Case vector_case(const std::string& name, const Split& split = {{1}});
/// For two ranks the first, the last, the middle and an odd one, and for each other way in which
/// the ranks collect an even or an uneven one, with shards of one column.
std::vector<Split> splits_to_try(int vocab_size);

/// From a file in the format of `--save`.
Picks saved_picks(const std::filesystem::path& path);

}  // namespace lockstep::test
