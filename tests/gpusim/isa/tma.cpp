// TMA with a tensor map: a box goes to shared memory, counted on an mbarrier, or comes from there.
#include <algorithm>
#include <cstring>

#include "tests/gpusim/isa/address.hpp"
#include "tests/gpusim/isa/table.hpp"
#include "tests/gpusim/memory/tensor_map.hpp"

namespace gpusim {
namespace {

using Corner = std::array<int64_t, TensorMap::kMostDims>;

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

// The part of a box's row that is inside the tensor.
struct RowPart {
  uint64_t address;
  uint32_t offset;  // in the box, before the swizzle
  uint32_t bytes;
};

struct Box {
  TensorMap map;
  Corner corner{};

  uint32_t bytes() const {
    uint32_t count = map.element_bytes();
    for (int i = 0; i < map.dims; ++i) count *= map.box[i];
    return count;
  }

  std::optional<RowPart> part_of(uint32_t row) const {
    const int64_t first = std::max<int64_t>(corner[0], 0);
    const int64_t last = std::min(corner[0] + map.box[0], static_cast<int64_t>(map.sizes[0]));
    if (first >= last) return std::nullopt;
    const auto to_bytes = [&](int64_t n) { return static_cast<uint32_t>(n * map.element_bytes()); };
    RowPart part{.address = map.address + first * map.element_bytes(),
                 .offset = row * TensorMap::kRowBytes + to_bytes(first - corner[0]),
                 .bytes = to_bytes(last - first)};
    for (int i = 1; i < map.dims; row /= map.box[i++]) {
      const auto index = static_cast<uint64_t>(corner[i] + row % map.box[i]);
      if (index >= map.sizes[i]) return std::nullopt;
      part.address += index * map.strides[i];
    }
    check_alignment(part.address, 16);
    return part;
  }

  template <class Visit>
  void for_each_part(Visit visit) const {
    for (uint32_t row = 0, rows = bytes() / TensorMap::kRowBytes; row < rows; ++row) {
      if (const std::optional<RowPart> part = part_of(row)) visit(*part);
    }
  }
};

// `coordinates` are the operands that follow the map, one for each dimension.
Box box_at(const Warp& warp, uint64_t map, std::span<const Slot> coordinates, int lane) {
  Box box{tensor_map_at(warp, map)};
  if (box.map.dims != coordinates.size()) {
    fail(cudaErrorIllegalInstruction, "the map has %d dimensions", box.map.dims);
  }
  for (int i = 0; i < box.map.dims; ++i) box.corner[i] = warp.get<int32_t>(coordinates[i], lane);
  return box;
}

// The swizzle is its own inverse, so this serves both directions.
void copy_swizzled(std::byte* target, const std::byte* source, uint32_t bytes) {
  for (uint32_t at = 0; at < bytes; at += 16) std::memcpy(target + swizzled(at), source + at, 16);
}

// Elements outside the tensor, on either side, arrive as zeros.
// Operands: target, map, a coordinate for each dimension, mbarrier, and perhaps a cache hint.
template <int kDims>
void load_box(Warp& warp, const Instruction& instruction) {
  const Lanes<uint64_t> targets = addresses(warp, instruction, 0, instruction.offsets[0]);
  const Lanes<uint64_t> maps = addresses(warp, instruction, 1, instruction.offsets[1]);
  const Lanes<uint64_t> barriers = addresses(warp, instruction, 2 + kDims, instruction.offsets[2]);
  Block& block = warp.block();
  warp.for_each_thread(warp.active(), [&](int lane) {
    const Box box = box_at(warp, maps[lane], {&instruction.operands[2], kDims}, lane);
    const uint32_t bytes = box.bytes();
    check_alignment(targets[lane], kSwizzleBytes);
    std::byte* target = block.shared.begin_tma_write(targets[lane], bytes, warp.thread());
    std::vector<std::byte> data(bytes);
    box.for_each_part([&](RowPart part) {
      const std::byte* source = block.global.locate(part.address, part.bytes, Access::read);
      std::memcpy(&data[part.offset], source, part.bytes);
    });
    copy_swizzled(target, data.data(), bytes);
    block.mbarriers.add_copy(barriers[lane], targets[lane], bytes, warp.thread());
  });
}

void check_store(const Box& box, BulkStore::Operation operation) {
  if (const int64_t lowest = std::ranges::min(box.corner); lowest < 0) {
    fail(cudaErrorIllegalInstruction, "a TMA store starts at the negative coordinate %ld", lowest);
  }
  if (operation != BulkStore::Operation::copy && box.map.element_bytes() != sizeof(float)) {
    fail(cudaErrorIllegalInstruction, "not modelled: a TMA sum of 16-bit numbers");
  }
}

// Elements past the tensor's end are left out.
// Operands: map, a coordinate for each dimension, source, and perhaps a cache hint.
template <int kDims, BulkStore::Operation kOperation>
void store_box(Warp& warp, const Instruction& instruction) {
  const Lanes<uint64_t> maps = addresses(warp, instruction, 0, instruction.offsets[0]);
  const Lanes<uint64_t> sources = addresses(warp, instruction, 1 + kDims, instruction.offsets[1]);
  Block& block = warp.block();
  warp.for_each_thread(warp.active(), [&](int lane) {
    const Box box = box_at(warp, maps[lane], {&instruction.operands[1], kDims}, lane);
    const uint32_t bytes = box.bytes();
    check_store(box, kOperation);
    check_alignment(sources[lane], kSwizzleBytes);
    const std::byte* source = block.shared.begin_tma_read(sources[lane], bytes, warp.thread());
    BulkStore store{.operation = kOperation,
                    .source = static_cast<uint32_t>(sources[lane]),
                    .data = std::vector<std::byte>(bytes)};
    copy_swizzled(store.data.data(), source, bytes);
    box.for_each_part([&](RowPart part) {
      std::byte* target = block.global.locate(part.address, part.bytes, Access::write);
      store.runs.push_back({target, part.offset, part.bytes});
    });
    if (kOperation != BulkStore::Operation::copy && block.launch.defect == Defect::additions) {
      block.bulk_stores.issue(store, warp.thread());
    }
    block.bulk_stores.issue(std::move(store), warp.thread());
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
  using Operation = BulkStore::Operation;
  const std::string hint = "{,.L2::cache_hint}";
  const std::string load = ".shared::cluster.global{,.tile}.mbarrier::complete_tx::bytes" + hint;
  const std::string store = "{,.tile}.bulk_group" + hint;
  table.add("cp.async.bulk.tensor.4d" + load, {.run = load_box<4>});
  table.add("cp.async.bulk.tensor.4d.global.shared::cta" + store,
            {.run = store_box<4, Operation::copy>});
  table.add("cp.async.bulk.tensor.5d.global.shared::cta" + store,
            {.run = store_box<5, Operation::copy>});
  table.add("cp.reduce.async.bulk.tensor.4d.global.shared::cta.add" + store,
            {.run = store_box<4, Operation::add_floats>});
  table.add("prefetch.tensormap", {.run = prefetch_map});
  table.add("cp.async.bulk.prefetch.tensor.4d.L2.global{,.tile}", {.run = prefetch_map});
  table.add("fence.proxy.async{,.shared::cta}", {.run = fence_proxy});
}

}  // namespace gpusim
