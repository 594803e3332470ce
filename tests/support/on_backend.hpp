#pragma once

#include <gtest/gtest.h>

#include <string>

#include "tests/support/gpu.hpp"
#include "tests/support/process.hpp"

namespace lockstep::test {

/// A fixture whose tests run once on the host, and once on a GPU or else show as skipped.
class OnBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (on_gpu() && gpu_census().gpus.empty()) GTEST_SKIP() << gpu_census().why_none;
  }

  static bool on_gpu() { return GetParam() == "cuda"; }
  static std::string gather_link() { return on_gpu() ? "nccl" : "mpi"; }
  static Words backend() { return {"--backend", GetParam()}; }
  static Outcome check(const Words& options) { return test::check(backend() + options); }
};

/// Options for a quick case of four rows and five positions.
inline const Words kSmall{"--workload", "model", "--batch",       "4",
                          "--vocab",    "600",   "--markov-rank", "8"};

}  // namespace lockstep::test

#define LOCKSTEP_ON_BOTH_BACKENDS(suite)                             \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("host", "cuda"), \
                           [](const auto& backend) { return backend.param; })
