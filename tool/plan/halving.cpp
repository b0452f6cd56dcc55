#include "tool/plan/halving.hpp"

#include <numeric>

#include "tool/plan/run_pairs.hpp"

namespace ringbench {
namespace {

// The search for cuts sees a block as at most this many cells, each a whole number of tiles.
constexpr int64_t kMostCells = 128;

// A further piece is a further launch, so it has to take this share of a block's work off the
// heavier half. So has a cut that leaves the middle.
constexpr double kLeastGain = 0.02;

// Halves that are lopsided in the same way on every rank make no rank wait. Evening them out must
// not add more than this share of a block's work in waiting.
constexpr double kMostLoss = 0.01;

// A block of --block-causal is short if a shard has this many times its rows.
constexpr int64_t kShortBlocksInAShard = 128;

// Whether the rank's query heads fall into two equal parts that read no KV head in common.
bool heads_halve(const Tensors& t, int64_t group) {
  const int64_t heads = t.q.shape.heads;
  return heads % 2 == 0 && (t.first_head + heads / 2) % group == 0;
}

Heads half_of_heads(int64_t heads, int half) { return {half * heads / 2, (half + 1) * heads / 2}; }

// Whether two neighbours at each end of the ring stand for every visit, so that one set of cuts
// serves all blocks. A zigzag's blocks have the same share of each document, and a block looks the
// same to all the ranks after its owner, and to all those before. Padding makes them differ. Under
// a plain causal mask that does no harm, since the middle row leaves half the visits an empty turn.
// Runs fall differently on each rank's chunks, so only short blocks, which are nearly causal, do.
bool blocks_are_alike(const Case& c, const RingSharding& layout) {
  if (!layout.keys(0).borders) return false;
  if (c.edges.chunk > 0 || c.edges.block_causal * kShortBlocksInAShard > layout.keys(0).size())
    return false;
  return !is_padded(c.mask) || (is_causal(c.mask) && c.documents.empty() && !c.edges.has_window());
}

// One rank's work on a block.
struct Visit {
  std::vector<double> before;  // the share of it that lies before each cell, and then 1
  double before_middle = 0;    // the share that lies before the block's middle row
};

// For each half of a block, the largest share that it has of any visit.
struct Heaviest {
  double first = 0;
  double second = 0;

  double larger() const { return std::max(first, second); }
  // Ranks wait for each other at every turn, so this is the time of both, with free transfers.
  double sum() const { return first + second; }
};

// Counts the pairs between a zigzag's queries and ranges of a block's rows. The search asks about
// hundreds of ranges, so the two runs of a single document are found only once.
class RowPairs {
 public:
  RowPairs(const Visibility& visibility, const Shard& queries, const Shard& keys)
      : visibility_(visibility), queries_(queries), keys_(keys) {
    if (visibility.rows.size() > 1 || keys.borders.tokens->size() > 2) return;
    if (visibility.bands(0).front().has_runs()) return;
    band_ = &visibility.bands(0).front();
    for (const Shard& run : queries.unfolded()) {
      query_runs_.push_back(Stretch{run.begin, run.end}.within(band_->queries()));
    }
    std::erase_if(query_runs_, [](const Stretch& run) { return run.empty(); });
    key_runs_ = keys.unfolded();
  }

  int64_t between(int64_t first, int64_t last) const {
    if (band_ == nullptr) return count_pairs(visibility_, queries_, keys_.rows(first, last));
    int64_t pairs = 0;
    int64_t row = 0;  // The run begins at this row.
    for (const Shard& run : key_runs_) {
      const Stretch keys = Stretch{run.begin + first - row, run.begin + last - row}.within(
          {run.begin, std::min(run.end, band_->key_end)});
      row += run.end - run.begin;
      if (keys.empty()) continue;
      for (const Stretch& queries : query_runs_) {
        pairs += run_pairs_below(queries, keys, band_->ahead) -
                 run_pairs_below(queries, keys, band_->back);
      }
    }
    return pairs * visibility_.batch;
  }

 private:
  const Visibility& visibility_;
  const Shard& queries_;
  const Shard& keys_;
  const Band* band_ = nullptr;  // This and the runs are set only for one band without steps.
  std::vector<Stretch> query_runs_;
  std::vector<Shard> key_runs_;
};

// Finds the cuts that share some visits' work most evenly, by trying them all.
class CutSearch {
 public:
  explicit CutSearch(int64_t rows)
      : rows_(rows),
        cell_rows_(kKeyTileRows * ceil_div(rows, kKeyTileRows * kMostCells)),
        cells_(ceil_div(rows, cell_rows_)) {}

  void add_visit(const Visibility& visibility, const Shard& queries, const Shard& keys) {
    const int64_t rows = keys.size();  // one less than rows_, for some blocks
    const RowPairs counter(visibility, queries, keys);
    const auto pairs = [&](int64_t first, int64_t last) {
      return counter.between(std::min(first, rows), std::min(last, rows));
    };
    std::vector<int64_t> by_cell(cells_);
    for (int64_t cell = 0; cell < cells_; ++cell)
      by_cell[cell] = pairs(cell * cell_rows_, (cell + 1) * cell_rows_);
    // Only the rows after the last whole cell are counted afresh.
    const auto before_row = [&](int64_t row) {
      const int64_t cells = std::min(row / cell_rows_, cells_);
      return static_cast<double>(std::accumulate(by_cell.begin(), by_cell.begin() + cells,
                                                 pairs(cells * cell_rows_, row)));
    };
    const double total = before_row(rows);
    if (total == 0) return;
    Visit visit{.before = {0}, .before_middle = before_row(rows / 2) / total};
    visit.before.reserve(by_cell.size() + 1);
    for (const int64_t in_cell : by_cell)
      visit.before.push_back(visit.before.back() + static_cast<double>(in_cell) / total);
    visits_.push_back(std::move(visit));
  }

  // A single cut, or none if the middle is about as good.
  std::vector<int64_t> one_cut() const {
    const Heaviest middle = at_middle();
    std::vector<int64_t> best;
    double least = middle.larger() - kLeastGain;
    for (int64_t cut = 1; cut < cells_; ++cut) {
      const Heaviest halves = heaviest([&](const Visit& visit) { return visit.before[cut]; });
      if (halves.larger() >= least || halves.sum() > middle.sum() + kMostLoss) continue;
      least = halves.larger();
      best = {cut * cell_rows_};
    }
    return best;
  }

  // Half 0 is the cells [0, first) and [second, third), which together have half of the rows.
  std::vector<int64_t> cuts_of_equal_rows() const {
    const int64_t half = (rows_ + cell_rows_) / (2 * cell_rows_);
    const Heaviest middle = at_middle();
    std::vector<int64_t> best;
    double least = middle.larger();
    // No cuts can leave the heavier half less than half of the work.
    for (int64_t first = 1; first < half && least > 0.5 + kLeastGain; ++first) {
      for (int64_t second = first + 1; second + half - first <= cells_; ++second) {
        const int64_t third = second + half - first;
        const auto share_of = [&](const Visit& visit) {
          return visit.before[first] + visit.before[third] - visit.before[second];
        };
        const double for_pieces = (third == cells_ ? 1 : 2) * kLeastGain;
        // One visit is enough to rule out most cuts.
        const double share = share_of(visits_.back());
        if (std::max(share, 1 - share) + for_pieces >= least) continue;
        const Heaviest halves = heaviest(share_of);
        const double cost = halves.larger() + for_pieces;
        if (cost >= least || halves.sum() > middle.sum() + kMostLoss) continue;
        least = cost;
        best = {first * cell_rows_, second * cell_rows_};
        if (third < cells_) best.push_back(third * cell_rows_);
      }
    }
    return best;
  }

 private:
  // `share_of` gives half 0's share of a visit.
  template <class Share>
  Heaviest heaviest(Share share_of) const {
    Heaviest halves;
    for (const Visit& visit : visits_) {
      const double share = share_of(visit);
      halves.first = std::max(halves.first, share);
      halves.second = std::max(halves.second, 1 - share);
    }
    return halves;
  }

  Heaviest at_middle() const {
    return heaviest([](const Visit& visit) { return visit.before_middle; });
  }

  int64_t rows_;
  int64_t cell_rows_;
  int64_t cells_;
  std::vector<Visit> visits_;
};

std::vector<int64_t> edges_of_pieces(int64_t rows, const std::vector<int64_t>& cuts) {
  if (cuts.empty()) return {0, rows / 2, rows};
  std::vector<int64_t> edges = {0};
  edges.reserve(cuts.size() + 2);
  for (const int64_t cut : cuts) edges.push_back(std::min(cut, rows));
  edges.push_back(rows);
  return edges;
}

}  // namespace

KeyPiece whole_block(const Tensors& t, const Shard& keys) {
  return {.first_row = 0,
          .last_row = keys.size(),
          .heads = {0, t.q.shape.heads},
          .kv_heads = {0, t.kv.k.shape.heads}};
}

Halving::Halving(const Case& c, const Visibility& visibility, const RingSharding& layout)
    : group_(c.group()) {
  const int last = c.ranks - layout.stride;
  if (!c.backward || last == 0) return;
  for (int ring = 0; ring < layout.stride && !any_ring_cuts_rows_; ++ring) {
    any_ring_cuts_rows_ = cuts_rows(layout.tensors(ring));
  }
  const int64_t rows = layout.keys(0).size();
  if (!any_ring_cuts_rows_ || rows <= kKeyTileRows || !blocks_are_alike(c, layout)) return;

  CutSearch own(rows);
  CutSearch visits(rows);
  for (const auto& [end, neighbour] : {std::pair{0, layout.stride}, {last, last - layout.stride}}) {
    own.add_visit(visibility, layout.queries(end), layout.keys(end));
    if (neighbour == 0) continue;  // A ring of two has no other visits than those of its first end.
    visits.add_visit(visibility, layout.queries(end), layout.keys(neighbour));
    visits.add_visit(visibility, layout.queries(neighbour), layout.keys(end));
  }
  own_cuts_ = own.one_cut();
  travelling_cuts_ = visits.cuts_of_equal_rows();
}

Half Halving::travelling(const Tensors& t, const Shard& keys, int half) const {
  return half_of(t, keys, half, travelling_cuts_);
}

Half Halving::own(const Tensors& t, int half) const { return half_of(t, t.keys, half, own_cuts_); }

Heads Halving::heads(const Tensors& t, int half) const {
  const int64_t all = t.q.shape.heads;
  return heads_halve(t, group_) ? half_of_heads(all, half) : Heads{0, all};
}

bool Halving::cuts_rows(const Tensors& t) const { return !heads_halve(t, group_); }

std::vector<int64_t> Halving::travelling_edges(int64_t rows) const {
  return edges_of_pieces(rows, travelling_cuts_);
}

Half Halving::half_of(const Tensors& t, const Shard& keys, int half, const Cuts& cuts) const {
  KeyPiece piece = whole_block(t, keys);
  const int64_t rows = piece.last_row;
  if (heads_halve(t, group_)) {
    piece.heads = heads(t, half);
    piece.kv_heads = half_of_heads(t.kv.k.shape.heads, half);
    return rows > 0 ? Half{piece} : Half{};
  }

  const std::vector<int64_t> edges = edges_of_pieces(rows, cuts);
  Half pieces;
  for (size_t i = half; i + 1 < edges.size(); i += 2) {
    piece.cut = static_cast<int>(i);
    piece.first_row = edges[i];
    piece.last_row = edges[i + 1];
    if (piece.first_row < piece.last_row) pieces.push_back(piece);
  }
  return pieces;
}

}  // namespace ringbench
