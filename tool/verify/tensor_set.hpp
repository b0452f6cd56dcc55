// A TensorSet holds the tensors of one or more of a user's files, and finds them by any of their
// spellings.
#pragma once

#include <map>
#include <memory>

#include "tool/formats/tensors/stored_tensor.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

// What one file holds of a tensor: all of it, or one rank's shard.
struct TensorPart {
  std::string path;
  std::string spelling;                        // The file calls the tensor by this name.
  std::shared_ptr<const StoredTensor> stored;  // It keeps the file open.
};

class TensorSet {
 public:
  // A tensor that is given twice is refused, unless the files are `sharded`. Then it has a part for
  // each rank. Paths that differ only in their numbers are put in the order of those numbers.
  explicit TensorSet(std::vector<std::string> paths, bool sharded = false);

  bool has(TensorId tensor) const {
    return traits_of(tensor).read_from_files && parts_.contains(name_of(tensor));
  }

  // The parts are in rank order. This refuses a tensor that is absent or of the wrong type.
  const std::vector<TensorPart>& parts(TensorId tensor) const;
  bool is_sharded(TensorId tensor) const { return parts(tensor).size() > 1; }

  // Names the files that hold the tensor, for a message.
  std::string source(TensorId tensor) const;

  int ranks() const { return ranks_; }
  std::optional<Layout> recorded_layout() const { return layout_; }

  // The files' own names for all tensors but those in `used`.
  std::vector<std::string> others(const std::vector<TensorId>& used) const;

 private:
  void add_file(const std::string& path, bool sharded);
  void count_ranks();

  std::vector<std::string> paths_;
  // The key is the table's name for a tensor that we read, and the file's for any other. Messages
  // list tensors in this order.
  std::map<std::string, std::vector<TensorPart>, std::less<>> parts_;
  std::optional<Layout> layout_;
  int ranks_ = 1;
};

}  // namespace ringbench
