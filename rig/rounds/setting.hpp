#pragma once

#include <vector>

#include "ranks/claims.hpp"
#include "ranks/drafter.hpp"
#include "rig/faults/saboteur.hpp"
#include "rig/options.hpp"
#include "rig/rounds/instruments.hpp"

namespace lockstep {

/// What all the cases of a run have in common, on one rank.
struct Setting {
  const RunOptions& options;
  const Pair& pair;
  Backend& backend;
  std::vector<Link*> links;
  std::vector<Mode> modes;
  const Claims& drafter;
  const DrafterFactory& make_drafter;
  double false_alarm_rate;  ///< For each case.
  Saboteur saboteur;
  Instruments& instruments;
};

}  // namespace lockstep
