#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checks/probe/watch.hpp"

namespace lockstep {

/// Where the watched tensors of one context lie in a slot of the ring. A slot begins with the
/// number of rounds recorded up to and including it.
class Layout {
 public:
  struct Entry {
    Watch watch;
    std::size_t offset;
  };

  explicit Layout(const std::vector<Watch>& watches);

  /// Scratch tensors have none.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// Equal descriptions mean that two ranks can read each other's slots.
  [[nodiscard]] std::string describe() const;

 private:
  std::vector<Entry> entries_;
  std::size_t bytes_;
};

/// A view of one rank's tensors after one round.
struct Snapshot {
  const Layout* layout = nullptr;
  std::span<const std::byte> slot;

  [[nodiscard]] std::uint64_t sequence() const;
  [[nodiscard]] TensorView view(const Layout::Entry& entry) const;
  [[nodiscard]] std::optional<TensorView> find(std::string_view name) const;
};

/// By rank. Both have the same layout.
using SnapshotPair = std::array<Snapshot, 2>;

}  // namespace lockstep
