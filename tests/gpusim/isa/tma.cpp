// TMA: a box of a tensor to shared memory, counted on an mbarrier.
#include <algorithm>
#include <cstring>

#include "tests/gpusim/isa/address.hpp"
#include "tests/gpusim/isa/table.hpp"
#include "tests/gpusim/memory/tensor_map.hpp"

namespace gpusim {
namespace {

using Corner = std::array<int64_t, TensorMap::kMostDims>;
using BoxRow = std::array<std::byte, TensorMap::kRowBytes>;

// A map anywhere but among __grid_constant__ parameters would need fences of its own.
TensorMap tensor_map_at(const Warp& warp, uint64_t address) {
  const std::vector<std::byte>& parameters = warp.block().launch.parameters;
  const uint64_t offset = address - window(Space::param);
  TensorMap map{};
  check_alignment(address, 64);
  if (offset < parameters.size() && offset + sizeof(map) <= parameters.size()) {
    std::memcpy(&map, &parameters[offset], sizeof(map));
  }
  if (map.mark != TensorMap::kMark) {
    fail(cudaErrorIllegalInstruction, "no tensor map among the parameters at %#lx", address);
  }
  return map;
}

// Elements outside the tensor, on either side, are zero.
BoxRow read_box_row(MemoryView& global, const TensorMap& map, const Corner& corner, uint32_t row) {
  BoxRow bytes{};
  uint64_t address = map.address;
  for (int i = 1; i < map.dims; row /= map.box[i++]) {
    const auto index = static_cast<uint64_t>(corner[i] + row % map.box[i]);
    if (index >= map.sizes[i]) return bytes;
    address += index * map.strides[i];
  }
  const int64_t first = std::max<int64_t>(corner[0], 0);
  const int64_t last = std::min(corner[0] + map.box[0], static_cast<int64_t>(map.sizes[0]));
  if (first >= last) return bytes;
  const uint64_t count = (last - first) * TensorMap::kElementBytes;
  address += first * TensorMap::kElementBytes;
  check_alignment(address, 16);
  std::memcpy(&bytes[(first - corner[0]) * TensorMap::kElementBytes],
              global.locate(address, count, Access::read), count);
  return bytes;
}

// Operands: target, map, a coordinate for each dimension, mbarrier, and perhaps a cache hint.
template <int kDims>
void copy_box(Warp& warp, const Instruction& instruction) {
  const Lanes<uint64_t> targets = addresses(warp, instruction, 0, instruction.offsets[0]);
  const Lanes<uint64_t> maps = addresses(warp, instruction, 1, instruction.offsets[1]);
  const Lanes<uint64_t> barriers = addresses(warp, instruction, 2 + kDims, instruction.offsets[2]);
  Block& block = warp.block();
  warp.for_each_thread(warp.active(), [&](int lane) {
    const TensorMap map = tensor_map_at(warp, maps[lane]);
    if (map.dims != kDims) fail(cudaErrorIllegalInstruction, "the map has %d dimensions", map.dims);
    check_alignment(targets[lane], kSwizzleBytes);
    Corner corner{};
    uint32_t bytes = TensorMap::kElementBytes;
    for (int i = 0; i < kDims; ++i) {
      corner[i] = warp.get<int32_t>(instruction.operands[2 + i], lane);
      bytes *= map.box[i];
    }
    std::byte* target = block.shared.begin_tma_write(targets[lane], bytes, warp.thread());
    for (uint32_t at = 0; at < bytes; at += TensorMap::kRowBytes) {
      const BoxRow row = read_box_row(block.global, map, corner, at / TensorMap::kRowBytes);
      for (uint32_t i = 0; i < row.size(); i += 16) {
        std::memcpy(target + swizzled(at + i), &row[i], 16);
      }
    }
    block.mbarriers.add_copy(barriers[lane], targets[lane], bytes, warp.thread());
  });
}

void prefetch_map(Warp& warp, const Instruction& instruction) {
  const Lanes<uint64_t> maps = addresses(warp, instruction, 0, instruction.offsets[0]);
  warp.for_each_thread(warp.active(), [&](int lane) { tensor_map_at(warp, maps[lane]); });
}

void fence_proxy(Warp& warp, const Instruction&) {
  warp.block().shared.order().fence_proxy(warp.index());
}

}  // namespace

void add_tma(Table& table) {
  table.add(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      "{,.L2::cache_hint}",
      {.run = copy_box<4>});
  table.add("prefetch.tensormap", {.run = prefetch_map});
  table.add("fence.proxy.async{,.shared::cta}", {.run = fence_proxy});
}

}  // namespace gpusim
