#include "rig/gpu_allotment.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>

namespace lockstep {
namespace {

using GpuChoices = std::vector<const Gpu*>;

/// A bipartite matching: each claim gets one of its choices, and no two get the same.
class GpuMatching {
 public:
  /// Earlier claims move if that makes room. False if nothing does.
  bool claim(GpuChoices choices) {
    choices_.push_back(std::move(choices));
    granted_.push_back(nullptr);
    std::set<std::string> tried;
    return grant(choices_.size() - 1, tried);
  }

  [[nodiscard]] const Gpu& granted(std::size_t claim) const { return *granted_.at(claim); }

 private:
  bool grant(std::size_t claim, std::set<std::string>& tried) {
    const auto take = [&](const Gpu* gpu) {
      holders_[gpu->uuid] = claim;
      granted_[claim] = gpu;
      return true;
    };
    for (const Gpu* gpu : choices_[claim]) {
      if (!holders_.contains(gpu->uuid)) return take(gpu);
    }
    for (const Gpu* gpu : choices_[claim]) {
      if (tried.insert(gpu->uuid).second && grant(holders_[gpu->uuid], tried)) return take(gpu);
    }
    return false;
  }

  std::vector<GpuChoices> choices_;
  GpuChoices granted_;
  std::map<std::string, std::size_t> holders_;
};

GpuChoices seen_by_both(const GpuCensus& first, const GpuCensus& second) {
  GpuChoices common;
  for (const Gpu& gpu : first.gpus) {
    if (std::ranges::count(second.gpus, gpu.uuid, &Gpu::uuid) > 0) common.push_back(&gpu);
  }
  return common;
}

/// `shares` says of each pair whether its ranks get the same GPU.
std::vector<Gpu> allot_with(std::span<const GpuCensus> by_rank, const std::vector<bool>& shares) {
  GpuMatching matching;
  std::vector<std::size_t> claim_of_rank;
  std::size_t claims = 0;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank) {
    if (!shares[rank / 2] || rank % 2 == 0) {
      const GpuCensus& also = by_rank[shares[rank / 2] ? rank + 1 : rank];
      if (!matching.claim(seen_by_both(by_rank[rank], also))) return {};
      ++claims;
    }
    claim_of_rank.push_back(claims - 1);
  }
  std::vector<Gpu> gpus(by_rank.size());
  for (std::size_t rank = 0; rank < gpus.size(); ++rank)
    gpus[rank] = matching.granted(claim_of_rank[rank]);
  return gpus;
}

}  // namespace

std::vector<Gpu> allot_gpus(std::span<const GpuCensus> by_rank) {
  std::vector<bool> shares(by_rank.size() / 2);
  std::vector<Gpu> gpus = allot_with(by_rank, shares);
  if (!gpus.empty()) return gpus;

  for (std::size_t pair = 0; pair < shares.size(); ++pair)
    shares[pair] = !seen_by_both(by_rank[2 * pair], by_rank[2 * pair + 1]).empty();
  for (auto&& pair_shares : shares) {
    if (!pair_shares) continue;
    pair_shares = false;
    pair_shares = allot_with(by_rank, shares).empty();
  }
  return allot_with(by_rank, shares);
}

}  // namespace lockstep
