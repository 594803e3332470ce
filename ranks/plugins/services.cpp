#include "ranks/plugins/plugin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "checks/probe/probe.hpp"
#include "checks/probe/watch.hpp"

namespace lockstep {
template <auto kMember, class... Arguments>
auto Services::serve(lockstep_context* context, Arguments... arguments) noexcept {
  auto& self = static_cast<Services&>(*context);
  using Answer = decltype((self.*kMember)(arguments...));
  try {
    return (self.*kMember)(arguments...);
  } catch (...) {
    if (!self.failure_) self.failure_ = std::current_exception();
    return Answer{};
  }
}

Services::Services(const Plugin& plugin, const DrafterContext& context,
                   std::shared_ptr<const PlainWeights> weights)
    : lockstep_context{}, plugin_(&plugin), given_(context), weights_(std::move(weights)) {
  const bool on_gpu = context.backend.kind() == BackendKind::cuda;
  rank = context.rank;
  ranks = context.group->size();
  on_one_host = context.group->on_one_host() ? 1 : 0;
  backend = on_gpu ? LOCKSTEP_CUDA : LOCKSTEP_HOST;
  link = 1U << static_cast<int>(context.link.kind());
  captured = context.captured ? 1 : 0;
  device = context.backend.ordinal();
  stream = context.backend.device().stream();
  abort = context.backend.pulse().abort;
  abort_on_host = &context.group->pulse().abort;
  patience_ns = context.patience.count();

  vocab_size = context.shard.vocab_size;
  first_column = context.shard.first;
  width = context.shard.width;
  for (int one = 0; one < ranks; ++one) {
    first_columns[one] = context.split.first(one);
    widths[one] = context.split.end(one, vocab_size) - first_columns[one];
  }
  stride = context.inputs.stride;
  largest = {context.largest.batch, context.largest.depth};
  first_epoch = context.first_epoch;
  logits = context.inputs.logits;
  live_rows = context.inputs.live_rows;
  temperature = context.inputs.temperature;
  keys = reinterpret_cast<const std::uint64_t*>(context.inputs.keys);
  anchor = context.inputs.anchor;
  draws = context.draws;
  accept = context.accept;

  markov_rank = context.markov->rank;
  if (markov_rank > 0) {
    markov_in = weights_->in.data();
    markov_out = weights_->out.data() + std::size_t{1} * first_column * markov_rank;
    frequent_tokens = context.markov->frequent.data();
    frequent_count = static_cast<std::int32_t>(context.markov->frequent.size());
  }
  if (const Promise& promise = plugin.claims().promise; promise.level != PromiseLevel::agree) {
    const std::size_t bytes = context.largest.cells() * sizeof(float);
    tokens = static_cast<std::int32_t*>(allocate_zeroed(bytes));
    if (promise.has_support()) {
      ids = static_cast<std::int32_t*>(allocate_zeroed(bytes * promise.support));
      q = static_cast<float*>(allocate_zeroed(bytes * promise.support));
    }
  }
  if (const auto* gathering = dynamic_cast<const GatherLink*>(&context.link)) {
    nccl_comm = gathering->nccl_communicator();
  }

  option = serve<&Services::find_option>;
  allocate = serve<&Services::allocate_zeroed>;
  add_input = serve<&Services::declare_input>;
  peer_buffers = serve<&Services::claim_peer_buffers>;
  exchange_all = serve<&Services::exchange_with_all>;
  peer_buffer = serve<&Services::claim_buffers_of_two>;
  exchange = serve<&Services::exchange_with_other>;
  watch = serve<&Services::add_watch>;
  all_gather = [](lockstep_context* self, const void* mine, void* all, std::size_t bytes) {
    const lockstep_error error = serve<&Services::gather>(self, mine, all, bytes);
    return static_cast<Services*>(self)->failure_ ? "all_gather failed" : error;
  };
}

void Services::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

std::vector<Watch> Services::take_watches() { return std::exchange(watches_, {}); }

void Services::zero_peer_buffers() const {
  for (const auto& buffer : peer_buffers_)
    given_.backend.device().fill(buffer->local, 0, buffer->bytes);
}

void Services::require_set_up(std::string_view function) const {
  if (stage_ != Stage::rounds) return;
  throw UsageError(fmt::format("`{}` is for `create` and `prepare` only", function));
}

const char* Services::find_option(const char* name) { return plugin_->option(name); }

void* Services::allocate_zeroed(std::size_t bytes) {
  require_set_up("allocate");
  return memory_.emplace_back(given_.backend.device(), bytes).data();
}

const void* Services::declare_input(const lockstep_input* input) {
  require_set_up("add_input");
  const lockstep_input& given = non_null(input, "the input");
  OwnInput own{.whole = spec_from_c(given.name, given.dtype, given.axes, given.shape),
               .shard_axis = given.shard_axis,
               .shard_first = given.shard_first,
               .shard_count = given.shard_count,
               .low = given.low,
               .high = given.high};
  if (own.low == 0 && own.high == 0) {
    own.low = is_float(own.whole.type) ? -1 : 0;
    own.high = own.low + 2;
  }
  return given_.add_input(own);
}

void* const* Services::claim_peer_buffers(std::size_t bytes) {
  require_set_up("peer_buffers");
  auto* peer_link = dynamic_cast<PeerLink*>(&given_.link);
  if (peer_link == nullptr) {
    throw UsageError(
        fmt::format("the {} link has no peer buffer; set the drafter's `links` to LOCKSTEP_PEER, "
                    "or in Python to (\"peer\",)",
                    name_of(given_.link.kind())));
  }
  const PeerRegion& region = *peer_buffers_.emplace_back(peer_link->claim(bytes));
  given_.backend.device().fill(region.local, 0, region.bytes);
  return reinterpret_cast<void* const*>(region.by_rank.data());
}

const lockstep_bytes* Services::exchange_with_all(const void* mine, std::size_t bytes) {
  require_set_up("exchange_all");
  exchanged_ = given_.group->gather_bytes({static_cast<const std::byte*>(mine), bytes},
                                          Group::Topic::drafter);
  exchanged_views_.clear();
  for (Bytes& part : exchanged_) {
    part.emplace_back();  // So that no bytes are not a null.
    exchanged_views_.push_back({part.data(), part.size() - 1});
  }
  return exchanged_views_.data();
}

int Services::other_rank(std::string_view function, std::string_view successor) const {
  require_set_up(function);
  if (ranks == 2) return 1 - rank;
  throw UsageError(
      fmt::format("`{}` is for two ranks, not {}; use `{}`", function, ranks, successor));
}

void* Services::claim_buffers_of_two(std::size_t bytes, void** remote) {
  const int other = other_rank("peer_buffer", "peer_buffers");
  void* const* buffers = claim_peer_buffers(bytes);
  non_null(remote, "`remote`") = buffers[other];
  return buffers[rank];
}

const void* Services::exchange_with_other(const void* mine, std::size_t bytes,
                                          std::size_t* their_bytes) {
  const int other = other_rank("exchange", "exchange_all");
  const lockstep_bytes theirs = exchange_with_all(mine, bytes)[other];
  if (their_bytes != nullptr) *their_bytes = theirs.size;
  return theirs.data;
}

void* Services::add_watch(const lockstep_tensor* tensor) {
  if (stage_ != Stage::prepare) throw UsageError("`watch` is for `prepare` only");
  Watch added = watch_from_c(non_null(tensor, "the tensor"));
  if (added.role >= Role::input) {
    throw UsageError(fmt::format("'{}' has the role {}, which is the probe's; use `add_input`",
                                 added.spec.name, name_of(added.role)));
  }
  if (added.data == nullptr) added.data = allocate_zeroed(added.source().bytes());
  require_reachable(given_.backend.device(), added);
  return watches_.emplace_back(std::move(added)).data;
}

lockstep_error Services::gather(const void* mine, void* all, std::size_t bytes) {
  auto* gathering = dynamic_cast<GatherLink*>(&given_.link);
  if (gathering == nullptr) {
    throw UsageError(
        "the peer link has no all_gather; set the drafter's `links` to LOCKSTEP_GATHER, or in "
        "Python to (\"nccl\", \"mpi\")");
  }
  if (gathering->kind() == LinkKind::nccl) {
    gathering->all_gather(mine, all, bytes);
    return nullptr;
  }
  // The link's own wait would give up on a rank that is still compiling. As on NCCL, the
  // supervisor ends this one, and can say where that rank is.
  const std::vector<Bytes> parts = given_.group->gather_bytes(
      {static_cast<const std::byte*>(mine), bytes}, Group::Topic::drafter);
  for (int one = 0; one < ranks; ++one) {
    if (parts[one].size() != bytes) {
      throw UsageError(fmt::format("all_gather has {} bytes here, and {} on rank {}", bytes,
                                   parts[one].size(), one));
    }
    std::ranges::copy(parts[one], static_cast<std::byte*>(all) + one * bytes);
  }
  return nullptr;
}

}  // namespace lockstep
