#include "checks/live/live_probe.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "checks/live/probe_events.hpp"
#include "lockstep/events.hpp"

namespace lockstep {
namespace {

/// What each rank sends first.
struct Greeting {
  static constexpr std::uint64_t kProtocol = 0x31'4B'43'4F'4C;

  std::uint64_t protocol = kProtocol;
  std::uint64_t rank = 0;
  std::uint64_t bytes = 0;
};

/// One check's messages.
struct Parcels {
  Greeting my_greeting;
  Greeting their_greeting;
  std::vector<std::byte> mine;
  std::vector<std::byte> theirs;

  /// Why the peer's did not come, or nothing.
  std::string trade(const Exchange& exchange, Seconds limit, const char* request) {
    const auto start = Clock::now();
    std::string failure = greet(exchange, limit, request);
    if (!failure.empty()) return failure;
    if (their_greeting.protocol != Greeting::kProtocol) {
      throw UsageError("what the exchange delivered is not a probe's message");
    }
    if (their_greeting.rank == my_greeting.rank) {
      throw UsageError(fmt::format("both probes were made as rank {}", my_greeting.rank));
    }
    theirs.resize(their_greeting.bytes);
    // A peer that came at the last moment still gets time to send.
    events::emit("records", request, {}, LOCKSTEP_MARK_SEND);
    failure = exchange(mine, theirs, std::max(limit - since(start), limit / 2));
    if (failure.empty()) events::emit("records", request, {}, LOCKSTEP_MARK_RECEIVE);
    return failure;
  }

  /// Neither rank is through before the other has come, which ties their clocks together.
  std::string greet(const Exchange& exchange, Seconds limit, const char* request) {
    events::Phase phase("barrier", request);
    std::string failure = exchange(std::as_bytes(std::span(&my_greeting, 1)),
                                   std::as_writable_bytes(std::span(&their_greeting, 1)), limit);
    if (!failure.empty()) phase.fail();
    return failure;
  }
};

}  // namespace

struct LiveProbe::Context {
  RingImage image;
  std::shared_ptr<std::byte> on_device;
  std::optional<Probe> probe;
  std::uint64_t records = 0;  ///< The calls of record().
  std::uint64_t told = 0;     ///< The rounds that have been in an excerpt.
};

LiveProbe::LiveProbe(LiveProbeOptions options) : options_(std::move(options)) {
  require_rank(options_.rank);
  record_events_if_asked(options_.rank);
  site_ = options_.device < 0 ? make_host_site() : make_gpu_site(options_.device);
}

LiveProbe::~LiveProbe() {
  for (int index = 0; index < context_count_; ++index) contexts_.at(index)->image.close();
}

int LiveProbe::add(ContextSpec spec, const std::int32_t* live_rows) {
  spec.rank = options_.rank;
  spec.slots = options_.slots;
  spec.input_slots = options_.input_slots;
  spec.whereabouts = site_->whereabouts();
  spec.make_sound();
  if (find(spec.name) != nullptr)
    throw UsageError(fmt::format("two contexts are named '{}'", spec.name));
  const int index = context_count_;
  if (index == kMaxContexts)
    throw UsageError(fmt::format("a probe has up to {} contexts", kMaxContexts));

  const Layout constants(spec.watches, Part::constants);
  std::vector<std::byte> constant_slot(constants.bytes());
  site_->visit([&](Device& device, Record) {
    for (const Watch& watch : spec.watches) require_reachable(device, watch);
    download_slot(device, constants, constant_slot);
  });
  spec.constants_fingerprint = fingerprint(constant_slot);

  auto context =
      std::make_unique<Context>(Context{RingImage(spec, options_.folder, constant_slot)});
  try {
    site_->visit([&](Device& device, Record recorder) {
      if (live_rows != nullptr && !device.can_reach(live_rows)) {
        throw UsageError("live_rows is not in the memory of the probe's device");
      }
      std::byte* base = (context->on_device = site_->share(context->image.bytes())).get();
      context->probe.emplace(device, recorder,
                             ProbeOptions{.contexts = {spec.watches},
                                          .rank = options_.rank,
                                          .progress = RingImage::finished_at(base),
                                          .live_rows = live_rows,
                                          .published = context->image.rings(base)});
    });
  } catch (const Error&) {
    context->image.remove_file();
    throw;
  }
  emit_watch_event(spec, options_.device);
  contexts_.at(index) = std::move(context);
  return context_count_++;
}

void LiveProbe::record(int context, void* stream) const {
  if (context < 0 || context >= context_count_) {
    throw UsageError(fmt::format("the probe has no context {}", context));
  }
  Context& recorded = *contexts_.at(context);
  recorded.probe->record(0, stream);
  // On a GPU one call may be captured, and so stand for any number of rounds.
  events::emit(
      "record", recorded.image.spec().name.c_str(),
      {{options_.device < 0 ? "round" : "call", recorded.records++}, {"rank", options_.rank}});
}

ProbeReport LiveProbe::check(Engine engine, const Exchange& exchange, Seconds limit) {
  if (lost_peer_) return report();  // A late answer would be taken for the next one.
  const std::string request = fmt::format("verify/{}", checks_++);
  events::Phase phase("verify", request.c_str());
  std::array<std::vector<Excerpt>, 2> by_rank;
  const int peer = 1 - options_.rank;
  by_rank.at(options_.rank) = take_news();
  auto parcels =
      std::make_unique<Parcels>(Parcels{.mine = pack_excerpts(by_rank.at(options_.rank))});
  parcels->my_greeting = {.rank = static_cast<std::uint64_t>(options_.rank),
                          .bytes = parcels->mine.size()};

  const std::string failure = parcels->trade(exchange, limit, request.c_str());
  if (failure.empty()) {
    by_rank.at(peer) = unpack_excerpts(parcels->theirs);
    judge(engine, std::move(by_rank), request);
  } else {
    phase.fail();
    lost_peer_ = {.check = Check::deadline,
                  .message = fmt::format("rank {} did not answer the probe within {} s: {}", peer,
                                         limit.count(), failure),
                  .rank = peer};
    std::ignore = parcels.release();  // An abandoned transfer may use them at any time.
  }
  return report();
}

ProbeReport LiveProbe::check_pair(Engine engine, LiveProbe& first, LiveProbe& second) {
  if (first.options_.rank != 0 || second.options_.rank != 1) {
    throw UsageError("give the probe of rank 0, and then that of rank 1");
  }
  const std::string request = fmt::format("verify/{}", first.checks_++);
  const events::Phase phase("verify", request.c_str());
  first.judge(engine, {first.take_news(), second.take_news()}, request);
  return first.report();
}

std::vector<Excerpt> LiveProbe::take_news() {
  std::vector<Excerpt> news;
  for (int index = 0; index < context_count_; ++index) {
    Context& context = *contexts_.at(index);
    context.told = news.emplace_back(context.image.excerpt(context.told)).finished;
  }
  return news;
}

void LiveProbe::judge(Engine engine, std::array<std::vector<Excerpt>, 2> by_rank,
                      const std::string& request) {
  for (int rank = 0; rank < 2; ++rank) {
    for (Excerpt& excerpt : by_rank.at(rank)) {
      ContextJudge& judge = judges_[excerpt.name];
      judge.take(rank, std::move(excerpt));
    }
  }
  for (auto& [name, judge] : judges_) {
    Context* own = find(name);
    judge.judge(own == nullptr ? std::span<std::byte>() : own->image.constants());
    if (engine == Engine::drained) judge.finish();
    judge.emit_verdict(request, name);
  }
}

ProbeReport LiveProbe::report() {
  ProbeReport report;
  for (const auto& [name, judge] : judges_) report.add(name, judge);
  if (lost_peer_) report.findings.push_back(*lost_peer_);
  for (int index = 0; index < context_count_; ++index) {
    RingImage& image = contexts_.at(index)->image;
    const auto judge = judges_.find(image.spec().name);
    Progress progress = judge == judges_.end() ? Progress() : judge->second.progress();
    if (lost_peer_) progress.findings.push_back(*lost_peer_);
    image.save(progress);
  }
  return report;
}

LiveProbe::Context* LiveProbe::find(std::string_view name) const {
  for (int index = 0; index < context_count_; ++index) {
    if (contexts_.at(index)->image.spec().name == name) return contexts_.at(index).get();
  }
  return nullptr;
}

}  // namespace lockstep
