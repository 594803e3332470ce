#include "checks/lossless/overlap.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

constexpr double kNoResidual = 1e-6;  // Less than this is rounding.

}  // namespace

Overlap::Overlap(std::vector<double> p, std::vector<double> q)
    : p_(std::move(p)), q_(std::move(q)) {
  for (std::size_t id = 0; id < p_.size(); ++id) {
    if (p_[id] > 0) heads_.push_back({q_[id] / p_[id], p_[id], q_[id]});
  }
  std::ranges::sort(heads_, {}, &Head::ratio);
  for (std::size_t at = 1; at < heads_.size(); ++at) {
    heads_[at].p += heads_[at - 1].p;
    heads_[at].q += heads_[at - 1].q;
  }
  rejection_ = excess(1);
  integrate_races();
}

/// With r = max(p - q, 0), a token x without any r wins the draft's race and y the residual's with
/// the chance q(x) r(y) I(y). I(y) is the integral of 1 / G(s)^2 from s = q(y) / r(y) on, where
/// G(s) is the sum of max(q, s r). G is linear between two tokens' values of q / r.
void Overlap::integrate_races() {
  double integral = 0;
  double inverse_of_next = 0;
  for (auto head = heads_.end(); head != heads_.begin();) {
    --head;
    const double slope = head->p - head->q;
    if (head->ratio >= 1 || slope <= 0) continue;
    const double inverse = 1 / (1 - head->q + slope * head->ratio / (1 - head->ratio));
    head->race_integral = integral += (inverse - std::exchange(inverse_of_next, inverse)) / slope;
  }
}

const Overlap::Head* Overlap::head_up_to(double ratio) const {
  const auto beyond = std::ranges::upper_bound(heads_, ratio, {}, &Head::ratio);
  return beyond == heads_.begin() ? nullptr : &beyond[-1];
}

double Overlap::excess(double factor) const {
  if (factor != last_excess_.factor) {
    const Head* head = head_up_to(factor);
    last_excess_ = {factor, head == nullptr ? 0 : std::max(factor * head->p - head->q, 0.0)};
  }
  return last_excess_.sum;
}

double Overlap::acceptance(std::size_t id) const {
  if (p_[id] < q_[id]) return p_[id] / q_[id];
  return p_[id] > 0 ? 1 : 0;
}

double Overlap::residual(std::size_t id) const {
  return rejection_ < kNoResidual ? p_[id] : std::max(p_[id] - q_[id], 0.0) / rejection_;
}

double Overlap::residual_on_same_noise(std::size_t id) const {
  if (rejection_ < kNoResidual || p_[id] <= q_[id]) return residual(id);
  return (p_[id] - q_[id]) * head_up_to(q_[id] / p_[id])->race_integral;
}

}  // namespace lockstep
