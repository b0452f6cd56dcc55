// Moves rows between host code, which sees floats, and a device tensor of any dtype and strides.
// It goes a few megabytes at a time, so no second copy of a shard is ever held.
#pragma once

#include "tool/device/device.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

class Staging {
 public:
  // It is called for each row in order, with the tensor's own row numbers.
  using Visit = std::function<void(const RowId&, std::span<float>)>;

  explicit Staging(Device& device) : device_(device) {}

  // Allocates now what writing or reading this tensor will need.
  void reserve(const Tensor& tensor) { pieces_of(tensor); }

  void write(const Tensor& target, const Visit& produce);
  void read(const Tensor& source, const Visit& consume);

  // Replaces the given rows only.
  void patch(const Tensor& target, const std::vector<std::pair<RowId, std::vector<float>>>& rows);

 private:
  struct Piece {
    RowId first;
    Tensor part;   // A part of the caller's tensor.
    Tensor dense;  // The same in fp32, in the device's bounce buffer.
  };

  std::vector<Piece> pieces_of(const Tensor& tensor);
  void visit_rows(const Piece& piece, const Visit& visit);

  Device& device_;
  Memory bounce_;
  std::vector<float> host_;
};

}  // namespace ringbench
