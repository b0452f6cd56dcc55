// The tensors of one or more files, under ringbench's names for them.
#pragma once

#include <map>
#include <memory>

#include "tool/formats/tensors/stored_tensor.hpp"
#include "tool/problem/case.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

// A tensor, or one rank's shard of it.
struct Piece {
  std::string path;
  std::string spelling;                        // its name in the file
  std::shared_ptr<const StoredTensor> stored;  // keeps the file open
};

class TensorSet {
 public:
  // A name that is given twice is refused, unless the files are `sharded`: then it has a piece for
  // each rank. Paths that differ only in their numbers are put in the order of those.
  explicit TensorSet(std::vector<std::string> paths, bool sharded = false);

  bool has(TensorId tensor) const { return pieces_.contains(name_of(tensor)); }

  // In rank order. Refuses a name that is absent or of the wrong type.
  const std::vector<Piece>& pieces(TensorId tensor) const;

  // The files that hold it, for a message.
  std::string source(TensorId tensor) const;

  int ranks() const { return ranks_; }
  std::optional<Layout> recorded_layout() const { return layout_; }

  // The files' own names for all tensors but those in `used`.
  std::vector<std::string> others(const std::vector<TensorId>& used) const;

 private:
  void add_file(const std::string& path, bool sharded);
  void count_ranks();

  std::vector<std::string> paths_;
  std::map<std::string, std::vector<Piece>, std::less<>> pieces_;
  std::optional<Layout> layout_;
  int ranks_ = 1;
};

}  // namespace ringbench
