#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "checks/finding.hpp"
#include "checks/oracle/oracle.hpp"
#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// What one variant of a case recorded in one round.
struct Observation {
  std::string variant;
  int split = 0;  ///< 0 where the ranks have no shards of their own.
  SnapshotPair pair;
  std::vector<bool> was_sticky;  ///< History::sticky_rows() before the round.
};

/// The checks that have something to look at in rounds of this snapshot's layout.
std::set<Check> checks_that_apply(const Snapshot& snapshot, const Promise& promise);

/// The earlier variant of a round whose outputs this one must have too, or null.
const Observation* baseline_for(const std::vector<Observation>& observations, std::size_t index,
                                const Promise& promise);

/// The checks of one round that need no inputs.
Findings judge_roles(const SnapshotPair& pair);

/// How the oracle takes part in one round.
struct Consultation {
  bool is_due = true;  ///< If not, it is asked only when another check has failed.
  std::span<const ClaimedSupport> claims;
};

/// Runs every check that needs no other round, and lets the oracle say whose fault each finding
/// is. The observations are the variants of one round. `valid` and `oracle` apply only above
/// `agree`, where the snapshots hold a Draft.
Findings judge_round(const Oracle& oracle, const RoundInputs& inputs, std::int64_t round,
                     const std::vector<Observation>& observations,
                     const Consultation& consultation = {});

}  // namespace lockstep
