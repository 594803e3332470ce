#include "ranks/plugins/plugin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.hpp"

namespace lockstep {
namespace {

using Stage = Services::Stage;

lockstep_shape to_c(Shape shape) { return {shape.batch, shape.depth}; }

class PluginDrafter final : public Drafter {
 public:
  PluginDrafter(const Plugin& plugin, const DrafterContext& context,
                std::shared_ptr<const PlainWeights> weights)
      : hooks_(&plugin.hooks()),
        promise_(plugin.claims().promise),
        kind_(plugin.claims().kind()),
        accept_watches_(context.accept_watches),
        device_(&context.backend.device()),
        pulse_(&context.group->pulse()),
        services_(plugin, context, std::move(weights)) {
    set_up("create", [this] { call(hooks_->create); });
  }

  ~PluginDrafter() override {
    // After a failure its state is unknown, and the other ranks are not coming.
    if (hooks_->destroy != nullptr && std::uncaught_exceptions() == 0) hooks_->destroy(&services_);
  }

  void prepare(Shape shape) override {
    services_.enter(Stage::prepare);
    set_up("prepare", [&] {
      call(hooks_->prepare, to_c(shape));
      watches_[shape] = complete(services_.take_watches(), shape);
    });
    services_.enter(Stage::rounds);
    for (const Watch& watch : watches_[shape]) {
      if (watch.rewritten) continue;
      auto& [data, bytes] = first_state_.emplace_back(watch.data, watch.source().bytes());
      device_->download(bytes.data(), data, bytes.size());
    }
  }

  [[nodiscard]] std::vector<Watch> tensors(Shape shape) const override {
    return watches_.at(shape);
  }

  void enqueue(Shape shape) override {
    blaming("enqueue", ExitCode::failed, [&] { call(hooks_->enqueue, to_c(shape)); });
  }

  Work own_graph(Shape shape) override {
    if (hooks_->capture == nullptr) return {};
    set_up("capture", [&] { call(hooks_->capture, to_c(shape)); });
    return [this, shape] {
      blaming("replay", ExitCode::failed, [&] { call(hooks_->replay, to_c(shape)); });
    };
  }

  void reset() override {
    services_.zero_peer_buffers();
    for (const auto& [data, bytes] : first_state_)
      device_->upload(data, bytes.data(), bytes.size());
    set_up("reset", [this] { call(hooks_->reset); });
  }

 private:
  template <class... Arguments>
  void call(lockstep_error (*hook)(lockstep_context*, Arguments...), Arguments... arguments) {
    const lockstep_error error = hook == nullptr ? nullptr : hook(&services_, arguments...);
    services_.rethrow_failure();
    if (error != nullptr) throw UsageError(error);
  }

  void blaming(std::string_view hook, ExitCode code, const auto& action) const {
    try {
      action();
    } catch (const MachineError&) {
      throw;
    } catch (const DeviceFault&) {
      throw;
    } catch (const std::exception& error) {
      const std::int64_t round = pulse_->round;
      throw Error(code,
                  fmt::format("the {}'s {} failed on rank {}{}: {}", kind_, hook, services_.rank,
                              round == Pulse::kNoRound ? "" : fmt::format(" in round {}", round),
                              error.what()));
    }
  }

  void set_up(std::string_view hook, const auto& action) const {
    blaming(hook, ExitCode::bad_usage, action);
    device_->drain_all();
  }

  /// Adds the outputs that the drafter has left to the context, ahead of its own tensors.
  [[nodiscard]] std::vector<Watch> complete(const std::vector<Watch>& own, Shape shape) const {
    const Extents cells{shape.batch, shape.depth};
    const Extents supports{shape.batch, shape.depth, promise_.support};
    std::vector<Watch> watches = accept_watches_;
    if (promise_.level != PromiseLevel::agree) {
      watches = {{{"ids", DType::i32, supports}, Role::match, services_.ids},
                 {{"q", DType::f32, supports}, Role::match, services_.q},
                 {{"tokens", DType::i32, cells}, Role::match, services_.tokens}};
      if (!promise_.has_support()) watches = {watches.back()};
    }
    for (const Watch& watch : own) {
      const auto usual = std::ranges::find_if(watches, [&](const Watch& other) {
        return other.spec.name == watch.spec.name && is_contract_output(watch.spec.name) &&
               accept_watches_.empty();
      });
      (usual == watches.end() ? watches.emplace_back() : *usual) = watch;
    }
    for (Watch& watch : watches) {
      watch.rewritten |= watch.role == Role::scratch ||
                         (promise_.level != PromiseLevel::agree && watch.role == Role::match &&
                          is_contract_output(watch.spec.name));
    }
    fit_to_promise(watches, promise_);
    if (promise_.level == PromiseLevel::agree) return watches;
    const TensorSpec& tokens = watches.at(promise_.has_support() ? 2 : 0).spec;
    if (tokens.shape != cells && (shape.depth > 1 || tokens.shape != Extents{shape.batch})) {
      throw UsageError(fmt::format("'tokens' is {}, for a batch of {} and a depth of {}",
                                   tokens.describe(), shape.batch, shape.depth));
    }
    return watches;
  }

  const lockstep_drafter* hooks_;
  Promise promise_;
  std::string_view kind_;
  std::vector<Watch> accept_watches_;
  Device* device_;
  const Pulse* pulse_;
  Services services_;
  std::map<Shape, std::vector<Watch>> watches_;
  std::vector<std::pair<void*, std::vector<std::byte>>> first_state_;
};

}  // namespace

DrafterFactory plugin_drafters(const Plugin& plugin) {
  return [&plugin,
          weights = std::shared_ptr<const PlainWeights>()](const DrafterContext& context) mutable {
    if (!weights || weights->on_host != context.markov) {
      Device& device = context.backend.device();
      weights.reset();
      weights = std::make_shared<PlainWeights>(PlainWeights{
          context.markov, {device, context.markov->in}, {device, context.markov->out}});
    }
    return std::make_unique<PluginDrafter>(plugin, context, weights);
  };
}

}  // namespace lockstep
