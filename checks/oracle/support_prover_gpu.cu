#include <cuda_bf16.h>

#include <algorithm>
#include <cub/block/block_reduce.cuh>
#include <unordered_map>

#include "base/cuda_device.hpp"
#include "checks/oracle/support_prover.hpp"

namespace lockstep {
namespace {

constexpr int kAuditThreads = 256;
constexpr int kCountThreads = 512;
constexpr int kTokensPerBlock = 8;
constexpr int kOctet = 8;

struct alignas(16) Octet {
  Bf16 values[kOctet];
};

__device__ Bf16 round_to_bf16(float value) {
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

__global__ void transpose_kernel(const Bf16* by_column, int columns, int rank, int stride,
                                 Bf16* by_term) {
  const std::size_t column = blockIdx.x * kAuditThreads + threadIdx.x;
  for (std::size_t term = 0; term < rank && column < columns; ++term) {
    by_term[term * stride + column] = by_column[column * rank + term];
  }
}

/// A thread sums an octet of columns for several tokens. Blocks that start together read the same
/// weights. `factors` is [tokens, rank], with rows to spare for the last block.
__global__ void __launch_bounds__(kAuditThreads)
    multiply_kernel(const Bf16* factors, const Octet* weights, int rank, int octets, Octet* bias) {
  extern __shared__ __align__(16) float wide_factors[][kTokensPerBlock];
  const int first_token = blockIdx.x * kTokensPerBlock;
  for (int at = threadIdx.x; at < rank * kTokensPerBlock; at += kAuditThreads) {
    wide_factors[at % rank][at / rank] = widen(factors[first_token * rank + at]);
  }
  __syncthreads();
  const std::size_t octet = blockIdx.y * kAuditThreads + threadIdx.x;
  if (octet >= octets) return;

  float sums[kTokensPerBlock][kOctet] = {};
#pragma unroll 4
  for (int term = 0; term < rank; ++term) {
    const Octet weight = weights[std::size_t{1} * term * octets + octet];
    for (int token = 0; token < kTokensPerBlock; ++token) {
      for (int at = 0; at < kOctet; ++at) {
        float& sum = sums[token][at];
        sum = __fmaf_rn(wide_factors[term][token], widen(weight.values[at]), sum);
      }
    }
  }
#pragma unroll
  for (int token = 0; token < kTokensPerBlock; ++token) {
    Octet rounded;
    for (int at = 0; at < kOctet; ++at) rounded.values[at] = round_to_bf16(sums[token][at]);
    bias[std::size_t{1} * (first_token + token) * octets + octet] = rounded;
  }
}

struct Ranked {
  float score;
  int id;

  /// True for a NaN, so that one can't go unnoticed.
  __device__ bool reaches(const Ranked& other) const {
    return !(score <= other.score) | ((score == other.score) & (id <= other.id));
  }
};

/// Some claims whose logits and bias rows are ready. A block takes one.
struct CountJob {
  int vocab_size;
  int stride;
  int support;
  const Bf16* logits;            ///< [claims, stride]
  const Bf16* bias;              ///< [tokens, stride], or null.
  const std::int32_t* bias_row;  ///< [claims]
  const std::int32_t* ids;       ///< [claims, support], as is the next.
  float* scores;
  std::int32_t* reaching;  ///< [claims]: the columns that reach the weakest of the support.
};

__global__ void __launch_bounds__(kCountThreads) count_kernel(const CountJob job) {
  using Weakest = cub::BlockReduce<Ranked, kCountThreads>;
  using Total = cub::BlockReduce<int, kCountThreads>;
  __shared__ Weakest::TempStorage weakest_scratch;
  __shared__ Total::TempStorage total_scratch;
  __shared__ Ranked weakest_of_all;

  const std::size_t claim = blockIdx.x;
  const Bf16* logits = job.logits + claim * job.stride;
  const bool has_bias = job.bias != nullptr;
  const Bf16* bias =
      has_bias ? job.bias + std::size_t{1} * job.bias_row[claim] * job.stride : logits;
  const auto score_of = [has_bias](Bf16 logit, Bf16 addend) {
    return widen(has_bias ? round_to_bf16(widen(logit) + widen(addend)) : logit);
  };
  const auto weaker = [](const Ranked& one, const Ranked& other) {
    return one.reaches(other) ? other : one;
  };

  Ranked weakest{INFINITY, 0};
  for (int place = threadIdx.x; place < job.support; place += kCountThreads) {
    const int id = job.ids[claim * job.support + place];
    const Ranked member{score_of(logits[id], bias[id]), id};
    job.scores[claim * job.support + place] = member.score;
    weakest = weaker(weakest, member);
  }
  weakest = Weakest(weakest_scratch).Reduce(weakest, weaker);
  if (threadIdx.x == 0) weakest_of_all = weakest;
  __syncthreads();
  weakest = weakest_of_all;

  // A sum that is below this can't be rounded up to the weakest score.
  const float hopeless = weakest.score - fabsf(weakest.score) * 0x1p-6F - 0x1p-120F;
  int reaching = 0;
#pragma unroll 4
  for (int first = threadIdx.x * kOctet; first < job.vocab_size; first += kCountThreads * kOctet) {
    const Octet some_logits = *reinterpret_cast<const Octet*>(logits + first);
    const Octet addends = *reinterpret_cast<const Octet*>(bias + first);
    bool is_hopeless = true;
    for (int at = 0; at < kOctet; ++at) {
      const float logit = widen(some_logits.values[at]);
      is_hopeless &= (has_bias ? logit + widen(addends.values[at]) : logit) < hopeless;
    }
    if (is_hopeless) continue;
    for (int at = 0; at < kOctet; ++at) {
      const Ranked column{score_of(some_logits.values[at], addends.values[at]), first + at};
      reaching += (column.id < job.vocab_size) & column.reaches(weakest);
    }
  }
  reaching = Total(total_scratch).Sum(reaching);
  if (threadIdx.x == 0) job.reaching[claim] = reaching;
}

/// Claims are taken in batches, in the order of their previous tokens. There is room for a batch's
/// bias rows twice over, and they are kept until that is full.
class GpuSupportProver final : public SupportProver {
 public:
  GpuSupportProver(Device& device, const OracleModel& model, int support)
      : device_(&device),
        model_(model),
        support_(support),
        stride_(round_up(model.vocab_size, kOctet)),
        batch_(
            std::min(round_up<std::size_t>(kBatchBytes / sizeof(Bf16) / stride_, kTokensPerBlock),
                     kMostClaims)),
        weights_(device, std::size_t{1} * model.markov_rank * stride_),
        factors_(device, (kMostClaims + kTokensPerBlock) * model.markov_rank),
        bias_(device, model.markov_rank == 0 ? 0 : (2 * batch_ + kTokensPerBlock) * stride_),
        logits_(device, batch_ * stride_),
        bias_rows_(device, kMostClaims),
        ids_(device, kMostClaims * support),
        scores_(device, ids_.size()),
        reaching_(device, kMostClaims) {
    if (model.markov_rank == 0) return;
    DeviceArray<Bf16> by_column(device, std::size_t{1} * model.vocab_size * model.markov_rank);
    by_column.upload(model.markov_out.first(by_column.size()));
    transpose_kernel<<<divide_up(stride_, kAuditThreads), kAuditThreads, 0, cuda_stream(device)>>>(
        by_column.data(), model.vocab_size, model.markov_rank, stride_, weights_.data());
    LOCKSTEP_CUDA(cudaGetLastError());
    device.drain();
  }

  void prove(std::vector<ClaimedSupport*> claims, const MakeLogits& make_logits) override {
    std::ranges::sort(claims, {}, &ClaimedSupport::previous);
    for (const Batch& batch : upload(claims)) {
      make_logits(std::span(claims).subspan(batch.first_claim, batch.claims), logits_.data(),
                  stride_);
      compute_bias(batch);
      count(batch.first_claim, batch.claims);
    }

    std::vector<std::int32_t> reaching(claims.size());
    std::vector<float> scores(claims.size() * support_);
    device_->download(reaching.data(), reaching_.data(), std::span(reaching).size_bytes());
    device_->download(scores.data(), scores_.data(), std::span(scores).size_bytes());
    for (std::size_t claim = 0; claim < claims.size(); ++claim) {
      const float* own = &scores[claim * support_];
      if (reaching[claim] == support_) claims[claim]->scores.assign(own, own + support_);
    }
  }

 private:
  static constexpr std::size_t kBatchBytes = 96 << 20;

  /// Some claims, and the bias rows that they are the first to need.
  struct Batch {
    std::size_t first_claim;
    std::size_t claims;
    std::size_t first_factor;
    std::size_t first_row;
    std::size_t rows = 0;
  };

  std::vector<Batch> upload(std::span<ClaimedSupport* const> claims) {
    std::vector<Batch> batches;
    std::vector<Bf16> factors;
    std::vector<std::int32_t> bias_rows;
    std::vector<std::int32_t> ids;
    ids.reserve(claims.size() * support_);
    for (std::size_t first = 0; first < claims.size(); first += batch_) {
      if (row_after_.size() > batch_) row_after_.clear();
      Batch& batch = batches.emplace_back(
          Batch{first, std::min(batch_, claims.size() - first), factors.size(), row_after_.size()});
      for (const ClaimedSupport* claim : claims.subspan(first, batch.claims)) {
        const auto [row, is_new] = row_after_.try_emplace(claim->previous, row_after_.size());
        if (is_new) {
          const auto own =
              model_.markov_in.subspan(claim->previous * model_.markov_rank, model_.markov_rank);
          factors.insert(factors.end(), own.begin(), own.end());
          ++batch.rows;
        }
        bias_rows.push_back(row->second);
        ids.insert(ids.end(), claim->ids.begin(), claim->ids.end());
      }
    }
    factors_.upload(factors);
    bias_rows_.upload(bias_rows);
    ids_.upload(ids);
    return batches;
  }

  void compute_bias(const Batch& batch) const {
    const int rank = model_.markov_rank;
    if (rank == 0 || batch.rows == 0) return;
    const int octets = stride_ / kOctet;
    const dim3 blocks(divide_up<std::size_t>(batch.rows, kTokensPerBlock),
                      divide_up(octets, kAuditThreads));
    multiply_kernel<<<blocks, kAuditThreads, rank * kTokensPerBlock * sizeof(float),
                      cuda_stream(*device_)>>>(
        factors_.data() + batch.first_factor, reinterpret_cast<const Octet*>(weights_.data()), rank,
        octets, reinterpret_cast<Octet*>(bias_.data() + batch.first_row * stride_));
    LOCKSTEP_CUDA(cudaGetLastError());
  }

  void count(std::size_t first, std::size_t claims) const {
    count_kernel<<<claims, kCountThreads, 0, cuda_stream(*device_)>>>(
        {.vocab_size = model_.vocab_size,
         .stride = stride_,
         .support = support_,
         .logits = logits_.data(),
         .bias = model_.markov_rank == 0 ? nullptr : bias_.data(),
         .bias_row = bias_rows_.data() + first,
         .ids = ids_.data() + first * support_,
         .scores = scores_.data() + first * support_,
         .reaching = reaching_.data() + first});
    LOCKSTEP_CUDA(cudaGetLastError());
  }

  Device* device_;
  OracleModel model_;
  int support_;
  int stride_;
  std::size_t batch_;
  DeviceArray<Bf16> weights_;  ///< markov_out, as [rank, stride].
  DeviceArray<Bf16> factors_;
  DeviceArray<Bf16> bias_;
  std::unordered_map<std::int64_t, std::int32_t> row_after_;  ///< In that, by the previous token.
  DeviceArray<Bf16> logits_;
  DeviceArray<std::int32_t> bias_rows_;
  DeviceArray<std::int32_t> ids_;
  DeviceArray<float> scores_;
  DeviceArray<std::int32_t> reaching_;
};

}  // namespace

std::unique_ptr<SupportProver> make_gpu_support_prover(Device& device, const OracleModel& model,
                                                       int support) {
  return std::make_unique<GpuSupportProver>(device, model, support);
}

}  // namespace lockstep
