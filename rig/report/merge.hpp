#pragma once

#include <span>
#include <string>
#include <string_view>

#include "rig/options.hpp"
#include "rig/report/result.hpp"

namespace lockstep {

/// Pairs that soak different seeds run the same cases, so the job's result names each like
/// "model-b4-d5/seed=3".
inline constexpr std::string_view kSeedMark = "/seed=";

/// The job's result, from the settled results of its pairs. It passes only if each of them does.
/// `hosts` is by MPI rank.
Result merge_results(std::span<const Result> by_pair, std::span<const std::string> hosts,
                     Sharing sharing);

/// What a job's result has of one pair: its verdict, setting, cases, findings and notes.
Result part_of_pair(Result job, int pair);

/// One baseline from the texts of pairs that shared the cases, in the order of the job's result.
/// Empty if a pair has no text, or lacks one of its cases.
std::string merge_baselines(std::span<const std::string> by_pair, const Result& merged);

}  // namespace lockstep
