// A PlacedTensor reads a tensor by global token, whether one file holds it whole, several files
// repeat it, or each rank's file has a shard of it.
#pragma once

#include "reference/mask.hpp"
#include "tool/check/sharding.hpp"
#include "tool/verify/input_file.hpp"
#include "tool/verify/splits.hpp"

namespace ringbench {

using reference::for_batch_row;

// Says where one side's tokens are. It has an entry for each batch row, or one for them all.
using TokenMap = std::shared_ptr<const std::vector<TokenOwners>>;

// Says how the files share out the tokens. A side that has no map is whole in every file.
struct FileShards {
  std::string name;
  TokenMap queries, keys;
  std::vector<Heads> heads;  // They are as in a Sharding.

  const TokenMap& of(Side side) const { return side == Side::keys ? keys : queries; }
};

// Whether a row matters. Those that do not, such as padding, may hold anything.
using RowFilter = std::function<bool(int64_t batch, int64_t token)>;

class PlacedTensor {
 public:
  // With a map, each view is a rank's shard. Without one, each is a copy of the whole.
  PlacedTensor(std::vector<StoredView> views, TokenMap map)
      : views_(std::move(views)), map_(std::move(map)) {}

  const std::vector<StoredView>& views() const { return views_; }
  const TokenMap& map() const { return map_; }

  // Reads the first copy of a row, from its element `first` onwards.
  template <class Value>
  void read(const RowId& row, int64_t first, std::span<Value> values) const {
    if (!map_) return views_.front().read(row, first, values);
    const TokenOwners& owners = for_batch_row(*map_, row.batch);
    const RowId local{.batch = row.batch, .token = owners.row(row.token), .head = row.head};
    views_[owners.owner(row.token)].read(local, first, values);
  }

  // This makes it a RowReader.
  void operator()(const RowId& row, std::span<float> values) const { read(row, 0, values); }

  // The batch rows that can differ from one another. It is 1 if the first stands for all.
  int64_t distinct_batch_rows() const;

  struct Disagreement {
    RowId row;
    int first_file = 0;
    int other_file = 0;
  };

  // Finds a row that is not the same in all of its copies.
  std::optional<Disagreement> find_disagreement(const RowFilter& matters = {}) const;

 private:
  std::optional<Disagreement> find_disagreement_in(int file, const RowFilter& matters) const;

  std::vector<StoredView> views_;
  TokenMap map_;
};

// This is all that is needed to place any tensor of the files.
struct PlacedFiles {
  const InputFile& file;
  const Case& c;
  const FileShards& shards;

  const TensorSet& tensors() const { return file.tensors(); }

  // `views` has the tensor's parts. The result is unset if their rows are neither all of the side's
  // tokens nor its shards.
  std::optional<PlacedTensor> try_to_place(TensorId tensor, const std::vector<StoredView>& views,
                                           Side side) const;

  // This refuses such parts.
  PlacedTensor place(TensorId tensor, const std::vector<StoredView>& views, Side side) const;

  // Refuses an input whose copies differ.
  void require_equal_copies(TensorId tensor, const PlacedTensor& placed,
                            const RowFilter& matters = {}) const;
};

// Whether the files have a token_index that can be meant for this tensor. Where there is only one,
// it is meant for the tensors of its own file.
bool is_beside_token_index(const TensorSet& tensors, TensorId tensor);

}  // namespace ringbench
