#pragma once

#include <cstddef>
#include <vector>

namespace lockstep {

/// How a draft's q lies against the target's p. Both add up to 1.
class Overlap {
 public:
  Overlap(std::vector<double> p, std::vector<double> q);

  [[nodiscard]] double p(std::size_t id) const { return p_[id]; }
  [[nodiscard]] double q(std::size_t id) const { return q_[id]; }
  /// The chance that the standard rule accepts a draft of this token.
  [[nodiscard]] double acceptance(std::size_t id) const;
  /// The chance that it rejects the draft.
  [[nodiscard]] double rejection() const { return rejection_; }
  /// The chance of a token after that.
  [[nodiscard]] double residual(std::size_t id) const;
  /// The same, if the draft and the residual are races over the same exponential noise.
  [[nodiscard]] double residual_on_same_noise(std::size_t id) const;
  /// The sum of max(factor * p - q, 0).
  [[nodiscard]] double excess(double factor) const;

 private:
  /// The tokens of p up to one, by rising q/p.
  struct Head {
    double ratio;
    double p;
    double q;
    double race_integral = 0;
  };

  [[nodiscard]] const Head* head_up_to(double ratio) const;
  void integrate_races();

  std::vector<double> p_;
  std::vector<double> q_;
  std::vector<Head> heads_;
  double rejection_ = 0;
  /// A suspect asks for one factor several times in a row.
  mutable struct {
    double factor = 0;
    double sum = 0;
  } last_excess_;
};

}  // namespace lockstep
