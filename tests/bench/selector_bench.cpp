// Times the fused selector, with both ranks running, beside the unfused baseline on the same
// inputs. It takes the options of `lockstep check`; docs/performance.md has the method.

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "kernels/cuda/unfused.hpp"
#include "launch/console.hpp"
#include "launch/program.hpp"
#include "ranks/selector_drafter.hpp"
#include "rig/links.hpp"
#include "rig/rounds/feed.hpp"

namespace lockstep {
namespace {

constexpr int kInputSets = 16;
constexpr int kRepetitions = 9;

/// A graph for each of some rounds' inputs. Replaying them in turn keeps any one from going warm.
class Carousel {
 public:
  Carousel(const Session& session, const Case& of, int first_column, int end_column)
      : session_(&session) {
    Device& device = session.backend.device();
    for (std::int64_t round = 0; round < kInputSets; ++round) {
      const DeviceArray<std::uint64_t> number(device,
                                              std::vector{static_cast<std::uint64_t>(round)});
      Feed& feed = feeds_.emplace_back(device, gpu_feeder(), of, first_column, end_column, 1);
      feed.stage(round, round + 1);
      feed.enqueue(of.shapes.front(), number.data());
      device.drain();
    }
  }

  [[nodiscard]] Inputs inputs(int set) const { return feeds_.at(set).inputs(); }

  void add(const Work& round) {
    const InFlight flight(session_->pair.pulse());
    round();
    session_->backend.device().drain();
    graphs_.push_back(session_->backend.capture(round));
  }

  /// The median of the repetitions, after one that warms up.
  [[nodiscard]] double microseconds_per_round(int laps) const {
    std::vector<double> times;
    for (int repetition = 0; repetition <= kRepetitions; ++repetition) {
      session_->pair.pulse().enter(Phase::submit);
      const InFlight flight(session_->pair.pulse());
      const auto start = Clock::now();
      for (int round = 0; round < laps * kInputSets; ++round) graphs_[round % kInputSets]();
      session_->backend.device().drain();
      if (repetition > 0) times.push_back(since(start).count() * 1e6 / (laps * kInputSets));
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

 private:
  const Session* session_;
  std::deque<Feed> feeds_;
  std::vector<Work> graphs_;
};

struct Timing {
  double microseconds = 0;
  std::vector<std::int32_t> last_tokens;
};

Timing time_fused(const Session& session, const Case& of, Link& link, const DrafterFactory& make) {
  const int rank = session.pair.rank();
  const Shape shape = of.shapes.front();
  const Shard shard = shard_of(rank, of.splits.front(), of.vocab_size);
  // A drafter's inputs have fixed addresses, so each set of them gets a drafter of its own.
  std::vector<std::unique_ptr<Drafter>> drafters;
  Carousel carousel(session, of, shard.first, shard.first + shard.width);
  for (int set = 0; set < kInputSets; ++set) {
    Drafter& drafter =
        *drafters.emplace_back(make({rank, session.backend, link, shard, of.markov, shape,
                                     carousel.inputs(set), 1, session.options.patience()}));
    drafter.prepare(shape);
    session.pair.barrier();
    carousel.add([&] { drafter.enqueue(shape); });
  }
  session.pair.barrier();
  Timing timing{carousel.microseconds_per_round(64), std::vector<std::int32_t>(shape.cells())};
  for (const Watch& watch : drafters.back()->tensors(shape)) {
    if (watch.spec.name != "tokens") continue;
    session.backend.device().download(timing.last_tokens.data(), watch.data, watch.spec.bytes());
  }
  return timing;
}

Timing time_unfused(const Session& session, const Case& of) {
  const Shape shape = of.shapes.front();
  UnfusedSelector selector(dynamic_cast<CudaDevice&>(session.backend.device()), of.vocab_size,
                           shape, *of.markov);
  Carousel carousel(session, of, 0, of.columns);
  for (int set = 0; set < kInputSets; ++set) {
    carousel.add([&] { selector.enqueue(shape, carousel.inputs(set)); });
  }
  return {carousel.microseconds_per_round(1), selector.outputs().tokens.download()};
}

void run_benchmark(const Session& session) {
  if (session.backend.kind() != BackendKind::cuda) throw MachineError("the benchmark needs a GPU");
  Result& result = session.result;
  const auto links = connect_links(session.options, session.backend, result.notes);
  result.links = {std::string(name_of(links.front()->kind()))};
  const DrafterFactory make = selector_drafters();
  for (const Case& of : session.matrix.cases) {
    session.pair.pulse().enter(Phase::prepare);
    const Timing fused = time_fused(session, of, *links.front(), make);
    session.pair.barrier();
    if (session.pair.rank() == 0) {
      const Timing unfused = time_unfused(session, of);
      Console(session.job)
          .print(fmt::format("{:<20} fused {:7.1f} us a round, unfused {:8.1f} us\n", of.name,
                             fused.microseconds, unfused.microseconds));
      if (fused.last_tokens != unfused.last_tokens) {
        result.findings.push_back({.check = Check::baseline,
                                   .message = "the fused and unfused selectors chose other tokens",
                                   .case_name = of.name});
      }
    }
    session.pair.barrier();
    result.mark_run(Check::baseline);
    result.cases.push_back({.name = of.name, .rounds_checked = 1, .verdict = Verdict::pass});
  }
  for (const CheckInfo& check : kChecks) result.mark_skipped(check.check, "a benchmark");
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  return lockstep::run_program(argc, argv, lockstep::run_benchmark);
}
