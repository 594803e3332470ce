#include "checks/live/live_probe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <future>
#include "base/error.hpp"
#include "base/events/event_file.hpp"
#include "base/hash.hpp"
#include "base/machine.hpp"
#include "base/ranks.hpp"
#include "checks/probe/watch.hpp"
#include "lockstep/events.hpp"

namespace lockstep {
namespace {

using MessageKind = ProbeMessage::Kind;

LiveProbeOptions with_sound_rank(LiveProbeOptions options) {
  if (options.ranks == kDefaultRanks && options.rank >= kDefaultRanks) {
    throw UsageError(fmt::format(
        "the rank must be 0 or 1, not {}; for more than two ranks, give every probe `ranks`",
        options.rank));
  }
  require_rank(options.rank, options.ranks);
  return options;
}

/// Starts the recorder if the environment names a folder for it, and the engine has not.
void record_events_if_asked(int rank) {
  if (environment_variable(kEventsFolderVariable).empty() || lockstep_events_recording() != 0)
    return;
  const lockstep_events_options options{.abi_version = LOCKSTEP_ABI_VERSION,
                                        .stage = "probe",
                                        .rank = rank,
                                        .part_bytes = kEventPartBytes};
  lockstep_events_start(&options);
}

/// A `watch` event, with a summary of each tensor. `device` is a CUDA ordinal, or -1.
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

std::size_t place_of(std::string_view tensor, const ContextSpec& spec) {
  const auto found = std::ranges::find_if(
      spec.watches, [tensor](const Watch& watch) { return watch.source().name == tensor; });
  if (found != spec.watches.end()) return found - spec.watches.begin();
  throw UsageError(fmt::format("the context {} has no tensor '{}'", spec.name, tensor));
}

/// Throws UsageError unless the tensor can stand in for the one of its name. Nothing is allocated.
std::size_t place_of_given(const lockstep_tensor& tensor, const ContextSpec& spec) {
  const std::size_t place = place_of(&non_null(tensor.name, "a tensor's name"), spec);
  const Watch& watch = spec.watches[place];
  if (!has_spec(tensor, watch.source())) {
    throw UsageError(fmt::format(
        "'{}' is {}, and was watched as {}; pad it, or add a context for that shape", tensor.name,
        spec_from_c(tensor.name, tensor.dtype, tensor.axes, tensor.shape).describe(),
        watch.source().describe()));
  }
  if (tensor.data == nullptr)
    throw UsageError(fmt::format("the data of '{}' is NULL", tensor.name));
  if (watch.role == Role::constant)
    throw UsageError(fmt::format("'{}' is a constant, and was read for good", tensor.name));
  if (place >= RecordJob::kMaxGiven) {
    throw UsageError(
        fmt::format("'{}' is not among the first {} tensors of {}, which a record can "
                    "take; divide the context",
                    tensor.name, RecordJob::kMaxGiven, spec.name));
  }
  return place;
}

}  // namespace

struct LiveProbe::Context {
  RingImage image;
  std::shared_ptr<std::byte> on_device;
  std::optional<Probe> probe;
  std::uint64_t records = 0;  ///< The calls of record().
  bool waits_for_room = true;
  std::uint64_t told = 0;  ///< The rounds that have been in an excerpt.
};

LiveProbe::LiveProbe(LiveProbeOptions options)
    : options_(with_sound_rank(std::move(options))),
      peers_(options_.rank, options_.ranks),
      received_{.ranks = options_.ranks} {
  record_events_if_asked(options_.rank);
  site_ = options_.device < 0 ? make_host_site() : make_gpu_site(options_.device);
}

LiveProbe::~LiveProbe() {
  for (int index = 0; index < context_count_; ++index) contexts_.at(index)->image.close();
}

int LiveProbe::add(ContextSpec spec, const std::int32_t* live_rows) {
  spec.rank = options_.rank;
  spec.ranks = options_.ranks;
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
  const Layout results(spec.watches);
  std::vector<std::byte> constant_slot(constants.bytes());
  std::vector<std::byte> first_slot(results.bytes());
  site_->visit([&](Device& device, Record) {
    for (const Watch& watch : spec.watches) require_reachable(device, watch);
    download_slot(device, constants, constant_slot);
    download_slot(device, results, first_slot);
  });
  spec.constants_fingerprint = fingerprint(constant_slot);
  for (const Layout::Entry& entry : results.entries())
    spec.first_values[entry.watch.spec.name] = row_fingerprints({&results, first_slot}, entry);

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

void LiveProbe::record(int context, void* stream, std::span<const lockstep_tensor> given,
                       const std::int32_t* live_rows) const {
  Context& recorded = context_at(context);
  RecordJob job = recorded.probe->job(0);
  TensorUse use = recorded.image.use();
  for (const lockstep_tensor& tensor : given) {
    const std::size_t place = place_of_given(tensor, recorded.image.spec());
    job.given[place] = static_cast<std::byte*>(tensor.data);
    use.given |= TensorUse::bit_of(place);
  }
  if (live_rows != nullptr) job.live_rows = live_rows;
  if (!given.empty()) recorded.image.save(use);
  if (options_.has_reader && recorded.waits_for_room)
    recorded.waits_for_room = recorded.image.await_room();
  recorded.probe->record(job, stream);
  // On a GPU one call may be captured, and so stand for any number of rounds.
  events::emit(
      "record", recorded.image.spec().name.c_str(),
      {{options_.device < 0 ? "round" : "call", recorded.records++}, {"rank", options_.rank}});
}

std::uint64_t LiveProbe::finished(int context) const {
  return context_at(context).image.finished();
}

void LiveProbe::note_dropped(int context, std::string_view tensor) const {
  Context& noted = context_at(context);
  TensorUse use = noted.image.use();
  const std::uint64_t bit = TensorUse::bit_of(place_of(tensor, noted.image.spec()));
  if ((use.dropped & bit) == bit) return;
  use.dropped |= bit;
  // The calls are ahead of the device, unless a graph has been replayed.
  use.dropped_in = std::max(noted.records, noted.image.finished());
  noted.image.save(use);
}

ProbeReport LiveProbe::check(Engine engine, const Exchange& exchange, Seconds limit) {
  if (!refusal_.empty()) throw UsageError(refusal_);
  const std::string request = fmt::format("verify/{}", checks_++);
  events::Phase phase("verify", request.c_str());
  try {
    engine = meet(engine, exchange, limit, request.c_str());
    ProbeReport made = options_.rank == 0 ? lead(engine, exchange, limit, request.c_str())
                                          : follow(engine, exchange, limit, request.c_str());
    if (peers_.missed()) phase.fail();
    return made;
  } catch (const std::exception& error) {
    refusal_ = error.what();
    peers_.refuse(exchange, limit, refusal_);
    throw;
  }
}

/// No rank is through before rank 0 has come, which ties their clocks together. One rank that has
/// drained holds all to the same rounds.
Engine LiveProbe::meet(Engine engine, const Exchange& exchange, Seconds limit,
                       const char* request) {
  events::Phase phase("barrier", request);
  peers_.trade(exchange, limit,
               {engine == Engine::drained ? MessageKind::drained : MessageKind::nothing},
               [&engine](int, const ProbeMessage& theirs) {
                 if (theirs.kind == MessageKind::drained) engine = Engine::drained;
               });
  if (peers_.missed()) phase.fail();
  return engine;
}

ProbeReport LiveProbe::lead(Engine engine, const Exchange& exchange, Seconds limit,
                            const char* request) {
  if (!peers_.missed()) {
    take(0, take_news());
    peers_.trade(exchange, limit, {}, [&](int peer, const ProbeMessage& theirs) {
      events::emit("records", request, {}, LOCKSTEP_MARK_RECEIVE);
      take(peer, unpack_excerpts(theirs.body));
    });
  }
  if (!peers_.missed()) {
    // The oracle may need longer than the limit, so the others hear from rank 0 meanwhile.
    auto judged = std::async(std::launch::async, [this, engine] { judge(engine); });
    while (judged.wait_for(std::min(limit / 4, Seconds(1))) != std::future_status::ready)
      peers_.trade(exchange, limit, {});
    judged.get();
  }
  const bool is_last = peers_.missed().has_value();
  peers_.trade(exchange, limit, {MessageKind::report, report(engine, request).to_json()});
  if (is_last) peers_.leave();
  return report(engine, request);
}

ProbeReport LiveProbe::follow(Engine engine, const Exchange& exchange, Seconds limit,
                              const char* request) {
  ProbeMessage next;
  if (peers_.any_is_left()) {
    next = {MessageKind::records, pack_excerpts(take_news())};
    events::emit("records", request, {}, LOCKSTEP_MARK_SEND);
  }
  for (bool has_report = false; !has_report && peers_.any_is_left();) {
    peers_.trade(exchange, limit, std::exchange(next, {}), [&](int, const ProbeMessage& theirs) {
      has_report = theirs.kind == MessageKind::report;
      if (has_report) received_ = ProbeReport::from_json(theirs.body);
    });
  }
  if (std::ranges::count(received_.findings, Check::deadline, &Finding::check) > 0) peers_.leave();
  return report(engine, request);
}

ProbeReport LiveProbe::check_group(Engine engine, std::span<LiveProbe* const> by_rank) {
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const LiveProbeOptions& made = by_rank[rank]->options_;
    if (made.rank == rank && made.ranks == std::ssize(by_rank)) continue;
    throw UsageError(fmt::format(
        "the probe for rank {} of {} was made as rank {} of {}; give all of the group's, in order",
        rank, by_rank.size(), made.rank, made.ranks));
  }
  LiveProbe& first = *by_rank.front();
  const std::string request = fmt::format("verify/{}", first.checks_++);
  const events::Phase phase("verify", request.c_str());
  for (LiveProbe* probe : by_rank) first.take(probe->options_.rank, probe->take_news());
  first.judge(engine);
  return first.report(engine, request.c_str());
}

std::vector<Excerpt> LiveProbe::take_news() {
  std::vector<Excerpt> news;
  for (int index = 0; index < context_count_; ++index) {
    Context& context = *contexts_.at(index);
    context.told = news.emplace_back(context.image.excerpt(context.told)).finished;
  }
  return news;
}

void LiveProbe::take(int rank, std::vector<Excerpt> news) {
  for (Excerpt& excerpt : news) {
    RecordAligner& aligner = aligners_.try_emplace(excerpt.name, options_.ranks).first->second;
    aligner.take(rank, std::move(excerpt));
  }
}

void LiveProbe::judge(Engine engine) {
  for (auto& [name, aligner] : aligners_) {
    Context* own = find(name);
    aligner.judge(own == nullptr ? std::span<std::byte>() : own->image.constants());
    if (engine == Engine::drained) aligner.finish();
  }
}

ProbeReport LiveProbe::report(Engine engine, const char* request) {
  ProbeReport report = received_;
  report.is_running = engine == Engine::running;
  for (auto& [name, aligner] : aligners_) {
    aligner.emit_verdict(request, name);
    report.add(name, aligner);
  }
  const std::optional<Finding> missed = peers_.missed();
  if (missed) report.findings.push_back(*missed);
  for (int index = 0; index < context_count_; ++index) {
    RingImage& image = contexts_.at(index)->image;
    const auto aligner = aligners_.find(image.spec().name);
    Progress progress = aligner == aligners_.end() ? Progress() : aligner->second.progress();
    if (missed) progress.findings.push_back(*missed);
    image.save(progress);
  }
  return report;
}

LiveProbe::Context& LiveProbe::context_at(int index) const {
  if (index < 0 || index >= context_count_)
    throw UsageError(fmt::format("the probe has no context {}", index));
  return *contexts_.at(index);
}

LiveProbe::Context* LiveProbe::find(std::string_view name) const {
  for (int index = 0; index < context_count_; ++index) {
    if (contexts_.at(index)->image.spec().name == name) return contexts_.at(index).get();
  }
  return nullptr;
}

}  // namespace lockstep
