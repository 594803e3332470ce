#pragma once

#include "ranks/link.hpp"
#include "ranks/pair.hpp"

namespace lockstep {

/// The host's `peer` link: an MPI shared-memory window.
class SharedWindow final : public PeerLink {
 public:
  explicit SharedWindow(const Pair& pair);
  ~SharedWindow() override;

  [[nodiscard]] PeerRegion arena() const override { return arena_; }

 private:
  const Pair* pair_;
  MPI_Win window_ = MPI_WIN_NULL;
  PeerRegion arena_;
};

}  // namespace lockstep
