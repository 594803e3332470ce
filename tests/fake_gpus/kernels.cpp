// The host's code in the place of each kernel. The linker takes these, and so no CUDA source.

#include <algorithm>
#include <map>

#include "base/device.hpp"
#include "base/error.hpp"
#include "checks/probe/record.hpp"
#include "checks/taps/ring.hpp"
#include "kernels/accept/faulty_steps.hpp"
#include "kernels/cuda/selector.hpp"
#include "kernels/cuda/unfused.hpp"
#include "kernels/host/selector.hpp"
#include "kernels/yardsticks.hpp"
#include "ranks/links/word_stream.hpp"
#include "rig/rounds/feed.hpp"
#include "rig/rounds/feed_job.hpp"
#include "tests/fake_gpus/machine.hpp"

namespace lockstep {
namespace {

HostDevice host;
std::map<const CudaSelector*, std::shared_ptr<HostSelector>> host_selectors;
std::map<const UnfusedSelector*, Unfused> plain_selectors;

/// It proves nothing, which leaves every position to the CPU's oracle.
class IdleSupportProver final : public SupportProver {
  void prove(std::vector<ClaimedSupport*> /*claims*/, const MakeLogits& /*make_logits*/) override {}
};

template <auto kStep, class Job>
void enqueue_feeder(Device& /*device*/, const Job& job) {
  fake::enqueue([job] { (host_feeder().*kStep)(host, job); });
}

}  // namespace

bool can_copy_in_bulk(const CudaDevice& /*device*/) { return false; }

CudaSelector::CudaSelector(CudaDevice& device, const SelectorOptions& options,
                           const CudaSelectorOptions& cuda)
    : Selector(device, options),
      gpu_(&device),
      cuda_(cuda),
      kernels_(),
      largest_depth_(0),
      shortlists_(device, 0) {
  host_selectors[this] = std::make_shared<HostSelector>(host, options);
}

void CudaSelector::prepare(Shape /*shape*/) {}

void CudaSelector::reset() { Selector::reset(); }

void CudaSelector::run(const Round& round, const Carry& carry) {
  fake::enqueue([=, selector = host_selectors.at(this)] { selector->run(round, carry); });
}

UnfusedSelector::UnfusedSelector(CudaDevice& device, int vocab_size, Shape largest,
                                 const MarkovWeights& weights)
    : device_(&device),
      vocab_size_(vocab_size),
      markov_rank_(weights.rank),
      markov_in_(device, 0),
      markov_out_(device, 0),
      slot_of_(device, 0),
      cache_(device, 0),
      keys_(device, 0),
      sorted_keys_(device, 0),
      sort_space_(device, 0),
      sticky_(device, 0),
      outputs_(device, largest) {
  plain_selectors[this] = make_plain_selector(host, vocab_size, largest, weights);
}

void UnfusedSelector::enqueue(Shape shape, const Inputs& inputs) {
  fake::enqueue([=, plain = plain_selectors.at(this), own = outputs_.view()] {
    plain.enqueue(inputs);
    std::copy_n(plain.outputs.tokens, shape.cells(), own.tokens);
    std::copy_n(plain.outputs.error, shape.cells(), own.error);
    std::copy_n(plain.outputs.ids, shape.cells() * kSupport, own.ids);
    std::copy_n(plain.outputs.q, shape.cells() * kSupport, own.q);
  });
}

void compute_bias_on_gpu(Device& device, const Bias& bias, const std::int32_t* tokens, int count,
                         Bf16* rows) {
  compute_bias_on_host(device, bias, tokens, count, rows);
}

void read_on_gpu(Device& /*device*/, const std::byte* data, std::size_t bytes) {
  fake::enqueue([=] { read_on_host(data, bytes); });
}

void stream_words_on_gpu(Device& /*device*/, const WordStream& stream) {
  HostPort port(stream.patience);
  stream_words(port, stream);
}

void accept_on_gpu(const AcceptJob& job, const FaultyAcceptSteps& steps, void* /*stream*/) {
  fake::enqueue([=] { accept_on_host(job, steps); });
}

void load_accept_kernels() {}

LaunchTaps gpu_taps() { throw MachineError("the stand-in has no taps"); }

Record gpu_recorder() {
  return [](void* stream, const RecordJob& job) {
    fake::enqueue([=] { host_recorder()(stream, job); });
  };
}

Feeder gpu_feeder() {
  return {enqueue_feeder<&Feeder::feed>, enqueue_feeder<&Feeder::add_noise>,
          enqueue_feeder<&Feeder::pause>, enqueue_feeder<&Feeder::feed_requests>};
}

std::unique_ptr<SupportProver> make_gpu_support_prover(Device& /*device*/,
                                                       const OracleModel& /*model*/,
                                                       int /*support*/) {
  return std::make_unique<IdleSupportProver>();
}

SupportProver::MakeLogits made_up_logits_on_gpu(Device& /*device*/, const LogitRecipe& /*recipe*/) {
  return {};
}

}  // namespace lockstep
