#include "checks/live/probe_events.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/events/event_file.hpp"
#include "lockstep/events.hpp"

namespace lockstep {

void record_events_if_asked(int rank) {
  if (environment_variable(kEventsFolderVariable).empty() || lockstep_events_recording() != 0)
    return;
  const lockstep_events_options options{.abi_version = LOCKSTEP_ABI_VERSION,
                                        .stage = "probe",
                                        .rank = rank,
                                        .part_bytes = kEventPartBytes};
  lockstep_events_start(&options);
}

void emit_watch_event(const ContextSpec& spec, int device) {
  std::vector<lockstep_tensor> tensors(spec.watches.size());
  std::vector<lockstep_field> fields;
  for (const Watch& watch : spec.watches) {
    lockstep_tensor& tensor = tensors[fields.size()];
    tensor.dtype = static_cast<lockstep_dtype>(LOCKSTEP_BOOL + static_cast<int>(watch.spec.type));
    tensor.axes = std::min(static_cast<int>(watch.spec.shape.size()), LOCKSTEP_MAX_AXES);
    std::copy_n(watch.spec.shape.begin(), tensor.axes, tensor.shape);
    fields.push_back({watch.spec.name.c_str(), LOCKSTEP_FIELD_TENSOR, device, 0, &tensor});
  }
  const lockstep_event event{"watch", spec.name.c_str(), fields.data(),
                             static_cast<std::int32_t>(fields.size())};
  lockstep_events_emit(&event);
}

}  // namespace lockstep
