#include <algorithm>

#include "rig/rounds/feed_job.hpp"
#include "rig/workloads/synthetic.hpp"

namespace lockstep {

Feeder host_feeder() {
  return [](Device& /*device*/, const FeedJob& job) {
    for (int row = 0; row < job.shape.batch; ++row) {
      job.feed_row(row);
      for (int position = 0; position < job.shape.depth; ++position) {
        const std::span logits(job.logits + job.shape.cell(row, position) * job.stride, job.stride);
        if (job.staged_logits != nullptr) {
          std::copy_n(job.staged_row(row, position), job.stride, logits.begin());
        } else {
          make_logits(job.made_up_row(row, position), job.first_column, logits);
        }
      }
    }
  };
}

}  // namespace lockstep
