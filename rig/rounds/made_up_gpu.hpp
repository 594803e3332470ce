#pragma once

#include "checks/oracle/auditor.hpp"
#include "rig/workloads/recipe.hpp"

namespace lockstep {

/// The logits of live rows, made again for an audit. The device must outlive the result.
Auditor::MakeLogits made_up_logits_on_gpu(Device& device, const LogitRecipe& recipe);

}  // namespace lockstep
