// A TensorSet holds the tensors of one or more of a user's files, and finds them by any of their
// spellings. A packed tensor such as `qkv` is found as the tensors that it holds.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "tool/formats/tensors/reading_hooks.hpp"
#include "tool/formats/tensors/stored_tensor.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

class OpenTensorFile;

// What one file holds of a tensor: all of it, or one rank's shard.
struct TensorPart {
  std::string path;
  std::string spelling;                        // The file calls the tensor by this name.
  std::shared_ptr<const StoredTensor> stored;  // It keeps the file open.

  std::string label() const;        // An example is "'query' in 'rank0.npz'".
  std::string shape_text() const;   // An example is "[1, 24, 4, 64]".
  std::string ignore_flag() const;  // The flag that leaves it out, as a shell must be given it.
};

// The numbers that tell these files apart, such as 0, 1 and 3 for rank0, rank1 and rank3. There are
// none unless the paths differ only in one number.
std::vector<int64_t> file_numbers(const std::vector<TensorPart>& parts);

struct FileOptions {
  bool sharded = false;             // A tensor may have a part in each rank's file.
  bool splits_heads = false;        // The parts of q, out and lse have different heads, not tokens.
  bool in_rank_order = false;       // The order of the paths counts, and their numbers do not.
  std::vector<std::string> ignore;  // Names to leave out, in which '*' stands for any text.
};

// A tensor is left out under the file's name for it, or under the table's.
bool is_left_out(const std::string& spelling, const std::vector<std::string>& ignore);

class TensorSet {
 public:
  // A tensor of rows that is given twice is refused, unless the files are sharded or have a
  // `token_index`. Paths that differ only in their numbers are put in the order of those numbers.
  TensorSet(std::vector<std::string> paths, const FileOptions& options);

  bool has(TensorId tensor) const { return known_.contains(tensor); }

  // The parts are in rank order. This refuses a tensor that is absent or of the wrong type.
  const std::vector<TensorPart>& parts(TensorId tensor) const;
  bool is_sharded(TensorId tensor) const { return parts(tensor).size() > 1; }

  // Whether the tensor came packed with others along the axis that FlashAttention uses.
  bool is_packed_by_token(TensorId tensor) const { return packed_by_token_.contains(tensor); }

  // Keys and values in plain bytes are read as fp8, but the file does not say that they are.
  bool is_in_raw_bytes(TensorId tensor) const { return in_raw_bytes_.contains(tensor); }

  // These name, for a message, the files that hold the tensor, and its name in them.
  std::string source(TensorId tensor) const;
  std::string spelling(TensorId tensor) const;

  int ranks() const { return ranks_; }
  bool splits_heads() const { return splits_heads_; }
  std::optional<Layout> recorded_layout() const { return layout_; }

  // The tensors that the files hold, in the order of the table.
  std::vector<TensorId> known() const;

  // The tensors whose names mean nothing here, and which were not left out.
  const std::vector<TensorPart>& unknown() const { return unknown_; }

  // The files' own names for all tensors but those in `used`, with those that were left out.
  std::vector<std::string> others(const std::vector<TensorId>& used) const;

  // Loads those of the tensors that the files hold. Reading them would do that too, but this
  // refuses before it inflates anything if there is no room for them all.
  void load(const std::vector<TensorId>& tensors, const Poll& poll) const;

  // Runs `reading`, and refuses a file that has changed by its end. That also takes the place of
  // any error from `reading`, which the change may have caused.
  void read_unchanged(const std::function<void()>& reading) const;

  // A quick test for changes, which may miss one.
  void require_same_stamps() const;

 private:
  void add_file(const std::string& path, const FileOptions& options);
  void add_part(TensorId tensor, const TensorPart& part);
  void add_packed(const TensorTraits& packed, const TensorPart& part);
  void count_ranks(bool sharded);

  std::vector<std::string> paths_;
  std::vector<std::shared_ptr<const OpenTensorFile>> files_;
  std::map<TensorId, std::vector<TensorPart>> known_;
  std::vector<TensorPart> unknown_;
  std::set<std::string> left_out_;
  std::set<TensorId> packed_by_token_;
  std::set<TensorId> in_raw_bytes_;
  std::optional<Layout> layout_;
  int ranks_ = 1;
  bool splits_heads_ = false;
};

}  // namespace ringbench
