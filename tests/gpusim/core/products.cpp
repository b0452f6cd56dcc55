#include "tests/gpusim/core/products.hpp"

#include "tests/gpusim/fault.hpp"

namespace gpusim {
namespace {

[[noreturn]] void used_in_flight(const char* what) {
  fail(cudaErrorLaunchFailure, "%s in flight: no wgmma.wait_group has covered the register's wgmma",
       what);
}

}  // namespace

void Products::issue(Product product) {
  for (const auto slots : {product.sums, product.left}) {
    for (const Slot slot : slots) {
      if (registers_[slot].written != fences_) continue;
      fail(cudaErrorLaunchFailure, "missing wgmma.fence: none since a register was written");
    }
  }
  for (const Slot slot : product.sums) ++registers_[slot].as_sum;
  for (const Slot slot : product.left) {
    if (registers_[slot].as_sum > 0) used_in_flight("accumulator read");
    ++registers_[slot].as_factor;
  }
  product.group = groups_;
  pending_.push_back(product);
}

size_t Products::wait(uint32_t groups_left) {
  for (; in_flight() && pending_.front().group + groups_left < groups_; pending_.pop_front()) {
    const Product& product = pending_.front();
    for (const Slot slot : product.sums) --registers_[slot].as_sum;
    for (const Slot slot : product.left) --registers_[slot].as_factor;
    ++finished_;
  }
  return finished_;
}

void Products::watch(const Instruction& instruction) {
  for (int i = 0; i < instruction.count; ++i) {
    Register& used = registers_[instruction.operands[i]];
    const bool writes = i < instruction.outputs;
    if (used.as_sum > 0) used_in_flight(writes ? "accumulator written" : "accumulator read");
    if (!writes) continue;
    if (used.as_factor > 0) used_in_flight("factor written");
    used.written = fences_;
  }
}

}  // namespace gpusim
