// A warp's wgmma products that have not been waited for, and the registers that they hold.
//
// A product is computed as it is issued. Nobody can tell, because any use of its registers, and
// any write to its shared memory (see warpgroup.hpp), is reported until the wait.
#pragma once

#include <deque>
#include <span>

#include "tests/gpusim/core/program.hpp"

namespace gpusim {

class Products {
 public:
  struct Product {
    std::span<const Slot> sums;
    std::span<const Slot> left;  // if that factor is in registers
    uint32_t group = 0;
  };

  explicit Products(size_t slots = 0) : registers_(slots) {}

  void fence() { ++fences_; }
  void issue(Product product);
  void commit() { ++groups_; }
  // Frees the registers of all but the latest groups. Returns the count of products freed so far.
  size_t wait(uint32_t groups_left);
  bool in_flight() const { return !pending_.empty(); }

  // Sees every other instruction.
  void watch(const Instruction& instruction);

  // The warps of a warpgroup must issue the same products with the same descriptors.
  void sign(uint64_t word) { signature_ = (signature_ + word) * 0x9e3779b97f4a7c15; }
  uint64_t signature() const { return signature_; }

 private:
  struct Register {
    uint32_t written = 0;  // after this many fences
    uint16_t as_sum = 0;   // products in flight
    uint16_t as_factor = 0;
  };

  std::vector<Register> registers_;
  std::deque<Product> pending_;
  size_t finished_ = 0;
  uint32_t fences_ = 0;
  uint32_t groups_ = 0;
  uint64_t signature_ = 0;
};

}  // namespace gpusim
