#pragma once

// How the selector's kernel divides its work. select.cuh has the whole picture.

#include <algorithm>
#include <cstdint>

#include "kernels/row.hpp"

namespace lockstep {

inline constexpr int kWarpThreads = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;
/// A block has this many threads that score, and behind them one warp that decides.
inline constexpr int kScorers = 256;
inline constexpr int kScorerWarps = kScorers / kWarpThreads;
inline constexpr int kBlockThreads = kScorers + kWarpThreads;
/// It caps the registers.
inline constexpr int kBlocksPerSm = 3;
/// A leader has at most one row for each lane of a warp.
inline constexpr int kMostRowsLed = kWarpThreads;
/// A warp that computes bias does so for this many rows from one read of a panel.
inline constexpr int kRowsPerPass = 4;

/// A tile is as many panels as a block's scorers hold in registers.
inline constexpr int kTileVectors = 4;
inline constexpr int kTilePanels = kScorers * kTileVectors * kVectorColumns / kPanelColumns;
/// A span is as many tiles as a leader's scorers hold the shortlists of.
inline constexpr int kMostSpanColumns = kScorerWarps * kTilePanels * kPanelColumns;

static_assert(kSupport == kWarpThreads, "a lane holds one candidate");
static_assert(kTilePanels == kSupport * kTileVectors, "a shortlist has a ceiling for each panel");
static_assert(kMaxBatch <= kScorers, "a worker's thread awaits one row's order");

/// A shard is cut into spans of about equal width. A span's panels are dealt to its tiles in turn,
/// so that each tile gets its share of the low ids, where the likely tokens are.
struct Tiling {
  int spans = 0;
  int span_columns = 0;
  int tiles = 0;  ///< Of a span.

  static Tiling of(const Shard& shard) {
    const int spans = divide_up(shard.width, kMostSpanColumns);
    const int panels = divide_up(shard.width, spans * kPanelColumns);
    return {spans, panels * kPanelColumns, divide_up(panels, kTilePanels)};
  }

  [[nodiscard]] LOCKSTEP_HD int shard_tiles() const { return spans * tiles; }

  /// The first column, within the span, of a tile's panel.
  [[nodiscard]] LOCKSTEP_HD int column_of(int tile, int panel) const {
    return (panel * tiles + tile) * kPanelColumns;
  }
};

/// What a worker tells a leader of a tile is kSupport of these. shortlist.cuh explains them.
struct alignas(16) ShortlistEntry {
  std::uint32_t key;
  std::uint32_t unused;
  std::uint32_t ceilings[kTileVectors / 2];
};

/// In device memory, and all zeros between launches. A row has the same place at every shape.
struct Shortlists {
  ShortlistEntry* entries = nullptr;  ///< [batch, depth, tiles of the shard, kSupport]
  int depth = 0;

  static std::size_t entries_for(Shape largest, const Shard& shard) {
    return largest.cells() * Tiling::of(shard).shard_tiles() * kSupport;
  }
};

/// Where leaders order bias rows from the workers, in device memory. Each word carries a stamp that
/// rises with the launch and the position, so none is ever cleared.
struct OrderBook {
  /// [blocks]. Each is its block's own, and all rise alike.
  std::uint64_t* stamps_used = nullptr;
  /// [depth, batch]. Written once a launch by the row's leader; every worker reads it.
  std::uint64_t* orders = nullptr;
  /// [workers]. Each worker releases the stamp it has finished; leaders that missed acquire them.
  std::uint64_t* served = nullptr;
};

/// Divides by a multiplication. It is exact for a divisor up to 256 and a dividend below 4,096.
struct Divider {
  static constexpr int kShift = 20;

  unsigned factor = 0;

  static Divider by(int divisor) { return {divide_up<unsigned>(1 << kShift, divisor)}; }

  [[nodiscard]] LOCKSTEP_HD int quotient(int dividend) const {
    return static_cast<int>(dividend * factor >> kShift);
  }
};

/// One launch. The grid has `leaders` blocks, each of which selects for every `leaders`-th row, and
/// behind them `workers` blocks.
struct SelectJob {
  Tiling tiling;
  Shortlists shortlists;
  OrderBook book;
  int leaders = 0;
  int workers = 0;
  /// So many workers take turns at the same tile of each row and position.
  int sharers = 0;
  Divider by_tiles;
  Divider by_shard_tiles;
  Divider by_batch;
  int first_position = 0;
  int end_position = 0;
  bool copies_in_bulk = false;
  /// The share of the weights that can stay in L2 from one position to the next.
  float kept_share = 1;
  Round round;

  /// Of all positions, and without its memory.
  static SelectJob of(const Round& round, int leaders, int workers) {
    const Tiling tiling = Tiling::of(round.shard);
    return {.tiling = tiling,
            .leaders = leaders,
            .workers = workers,
            .sharers = std::max(workers / tiling.shard_tiles(), 1),
            .by_tiles = Divider::by(tiling.tiles),
            .by_shard_tiles = Divider::by(tiling.shard_tiles()),
            .by_batch = Divider::by(round.shape.batch),
            .end_position = round.shape.depth,
            .round = round};
  }
};

}  // namespace lockstep
