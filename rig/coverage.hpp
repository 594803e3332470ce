#pragma once

#include <span>

#include "rig/options.hpp"
#include "rig/report/result.hpp"
#include "rig/workloads/matrix.hpp"

namespace lockstep {

/// Writes into the result what a run in its setting can't check, and why it may be slow.
/// The matrix is the whole job's.
void note_gaps(const RunOptions& options, const Matrix& matrix, Result& result);
/// The part of that which follows from where the ranks ran.
void note_gaps_of_place(Result& result);
/// What a pair can't check because only its `own` cases were dealt to it. The job still does, so
/// call this after enforce_requirements().
void note_gaps_of_share(const Matrix& matrix, std::span<const Case* const> own, Result& result);

/// Throws MachineError if the result's setting lacks something that `--require` or `--mps on`
/// names, or has skipped a check that it names.
void enforce_requirements(const RunOptions& options, const Result& result);

}  // namespace lockstep
