#pragma once

// How the selector's kernel divides its work. docs/kernel.md has the picture.

#include <cstdint>

#include "kernels/round.hpp"

namespace lockstep {

inline constexpr int kWarpThreads = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;
inline constexpr int kBlockThreads = 256;
inline constexpr int kBlockWarps = kBlockThreads / kWarpThreads;
inline constexpr int kClusterBlocks = 8;
/// Caps the registers, so that an SM has room for two blocks of each rank.
inline constexpr int kBlocksPerSm = 4;
/// A warp that computes bias does so for this many rows from one read of a panel.
inline constexpr int kRowsPerPass = 4;

static_assert(kSupport == kWarpThreads, "a lane holds one candidate");
static_assert(kMaxBatch <= kBlockThreads, "a thread loads one row");

/// Where teams order bias rows from the servers, in device memory. Each word carries a stamp that
/// rises with the launch and the position, so none is ever cleared.
struct OrderBook {
  /// Every block adds 1 as it starts, which tells it the launch's number.
  unsigned long long* arrivals = nullptr;
  /// [depth, batch]. Written once a launch by the row's team; every server reads it.
  std::uint64_t* orders = nullptr;
  /// [servers]. Each server releases the stamp it has finished; teams that missed acquire them.
  std::uint64_t* served = nullptr;
};

/// One launch. The grid has `teams` teams, each of which selects for every `teams`-th row, and
/// behind them `servers` blocks, which compute the bias for rows that miss the cache.
struct SelectJob {
  Round round;
  OrderBook book;
  int teams = 0;
  int servers = 0;
  int first_position = 0;
  int end_position = 0;
};

}  // namespace lockstep
