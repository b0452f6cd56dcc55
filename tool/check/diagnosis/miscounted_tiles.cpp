// These hypotheses say that one run of queries lost or repeated one run of keys, as when a kernel
// skips a tile. The keys come from a search of the worst row, and the queries from the wrong rows.
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/running_sums.hpp"
#include "tool/check/number_words.hpp"

namespace ringbench {
namespace {

// The order in which a kernel meets tokens: their own, or that of a sharding's shards end to end.
struct TokenOrder {
  const Sharding* sharding = nullptr;

  const TokenOwners& owners(Side side) const {
    return side == Side::keys ? sharding->keys : sharding->queries;
  }
  int64_t place_of(Side side, int64_t token) const {
    return sharding != nullptr ? owners(side).place_of(token) : token;
  }
  int64_t token_at(Side side, int64_t place) const {
    return sharding != nullptr ? owners(side).token_at(place) : place;
  }
};

struct Tile {
  TokenInterval queries, keys;
  std::set<int64_t> batch_rows,
      heads;  // An empty set means all. The heads are the failed tensor's.

  TokenInterval& of(Side side) { return side == Side::keys ? keys : queries; }
};

class TileSearch {
 public:
  TileSearch(const FailedTensor& failed, TokenOrder order)
      : failed_(failed), order_(order), side_(side_of(failed.tensor)) {}

  void add_hypotheses(HypothesisGroups& groups) const {
    const RunningSums sums(
        failed_, failed_.wrong_rows.front(), failed_.mask(),
        [this](int64_t token) { return order_.place_of(opposite(side_), token); });
    for (const int times : {0, 2}) {
      HypothesisGroup group;
      const TokenInterval miscounted = sums.miscounted(times);
      if (miscounted.first == miscounted.last) continue;
      for (Tile& tile : tiles_of_wrong_rows()) {
        tile.of(opposite(side_)) = miscounted;
        group.push_back(hypothesis(tile, times));
      }
      groups.push_back(std::move(group));
    }
  }

 private:
  // A row at the edge of a tile may be right by chance, so wider tiles are tried as well.
  std::vector<Tile> tiles_of_wrong_rows() const {
    const Shape shape = shape_of(failed_.c(), failed_.tensor);
    std::vector<RowId> wrong = failed_.result.tensors.at(failed_.tensor).wrong;
    for (const size_t i : failed_.wrong_rows) wrong.push_back(failed_.sampled_rows()[i]);
    Tile tight;
    tight.of(side_) = {.first = shape.rows, .last = 0};
    for (const RowId& row : wrong) {
      const int64_t place = order_.place_of(side_, row.token);
      tight.of(side_) = {std::min(tight.of(side_).first, place),
                         std::max(tight.of(side_).last, place + 1)};
      tight.batch_rows.insert(row.batch);
      tight.heads.insert(row.head);
    }
    if (std::ssize(tight.batch_rows) == shape.batch) tight.batch_rows.clear();
    if (std::ssize(tight.heads) == shape.heads) tight.heads.clear();
    std::vector<Tile> tiles = {tight};
    for (const int64_t size : {int64_t{16}, int64_t{64}, int64_t{128}, shape.rows}) {
      Tile wider = tiles.back();
      const TokenInterval old = wider.of(side_);
      wider.of(side_) = {old.first / size * size,
                         std::min(ceil_div(old.last, size) * size, shape.rows)};
      if (wider.of(side_).last - wider.of(side_).first > old.last - old.first)
        tiles.push_back(wider);
    }
    return tiles;
  }

  std::string side_text(Side side, const TokenInterval& places) const {
    std::set<int64_t> tokens, ranks;
    for (int64_t place = places.first; place < places.last; ++place)
      tokens.insert(order_.token_at(side, place));
    std::string words = numbers_text("token", tokens);
    if (!failed_.input().sharding) return words;
    if (side == Side::queries && failed_.input().splits_heads()) return words;
    const TokenOrder by_rank{&*failed_.input().sharding};
    for (const int64_t token : tokens) ranks.insert(by_rank.owners(side).owner(token));
    return text("{} on {}", words, numbers_text("rank", ranks));
  }

  Hypothesis hypothesis(const Tile& tile, int times) const {
    std::string description =
        text("attention with a {} tile: the queries of {} {} the keys of {}",
             times == 0 ? "lost" : "repeated", side_text(Side::queries, tile.queries),
             times == 0 ? "leave out" : "count twice", side_text(Side::keys, tile.keys));
    if (!tile.heads.empty()) description += ", in " + numbers_text("head", tile.heads);
    if (!tile.batch_rows.empty())
      description += ", in " + numbers_text("batch row", tile.batch_rows);
    const int64_t heads_in_one = side_ == Side::keys ? failed_.c().group() : 1;
    const auto count = [order = order_, tile, times, heads_in_one](const reference::Row& query,
                                                                   int64_t key) {
      const auto has = [&](Side side, const TokenInterval& places, int64_t token) {
        const int64_t place = order.place_of(side, token);
        return places.first <= place && place < places.last;
      };
      const bool in_tile = has(Side::keys, tile.keys, key) &&
                           has(Side::queries, tile.queries, query.token) &&
                           (tile.heads.empty() || tile.heads.contains(query.head / heads_in_one)) &&
                           (tile.batch_rows.empty() || tile.batch_rows.contains(query.batch));
      return in_tile ? times : 1;
    };
    return other_mask(failed_, std::move(description),
                      [&failed = failed_, count] { return mask_of_counts(failed, count); });
  }

  const FailedTensor& failed_;
  TokenOrder order_;
  Side side_;
};

}  // namespace

HypothesisGroups miscounted_tiles(const FailedTensor& failed) {
  // A gradient is a plain sum of its terms only while the forward pass is right.
  const bool is_a_plain_sum = is_gradient(failed.tensor) && failed.passes == Passes::backward;
  if (failed.tensor != TensorId::out && !is_a_plain_sum) return {};
  HypothesisGroups groups;
  TileSearch(failed, {}).add_hypotheses(groups);
  if (const auto& sharding = failed.input().sharding; sharding && sharding->name != "ring")
    TileSearch(failed, {&*sharding}).add_hypotheses(groups);
  return groups;
}

}  // namespace ringbench
