#include <algorithm>

#include "rig/rounds/feed_job.hpp"
#include "rig/workloads/synthetic.hpp"

namespace lockstep {
namespace {

void feed_on_host(Device& /*device*/, const FeedJob& job) {
  for (int row = 0; row < job.shape.batch; ++row) {
    job.feed_row(row);
    for (int position = 0; position < job.shape.depth; ++position) {
      job.feed_draw(row, position);
      const std::span logits(job.logits + job.shape.cell(row, position) * job.stride, job.stride);
      if (job.staged_logits != nullptr) {
        std::copy_n(job.staged_row(row, position), job.stride, logits.begin());
      } else {
        make_logits(job.recipe.row(*job.round, row, position, job.is_live(row)), job.first_column,
                    logits);
      }
    }
  }
}

void add_noise_on_host(Device& /*device*/, const NoiseJob& job) {
  for (std::size_t index = 0; index < job.count; ++index) job.fill(index);
}

}  // namespace

Feeder host_feeder() {
  return {feed_on_host, add_noise_on_host,
          [](Device& /*device*/, const PauseJob& job) { job.run(); }};
}

}  // namespace lockstep
