#include "tool/verify/saved_tensors.hpp"

#include <cstdlib>

#include "tool/plan/pages.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/layouts.hpp"

namespace ringbench {
namespace {

// A file leaves out the axes that a tensor has only to make four.
std::vector<int64_t> saved_shape(const Extents& extents, Shape shape, Layout layout) {
  constexpr int64_t kLeftOut = -1;
  if (extents.batch == Extent::one) shape.batch = kLeftOut;
  if (extents.rows == Extent::one) shape.rows = kLeftOut;
  if (extents.heads == Extent::one) shape.heads = kLeftOut;
  if (extents.dim == Extent::one) shape.dim = kLeftOut;
  std::vector<int64_t> saved = stored_shape(shape, layout);
  std::erase(saved, kLeftOut);
  return saved;
}

// Adds a tensor to a file. It is zero until rows are put in it.
class TensorWriter {
 public:
  TensorWriter(TensorFile& file, const Case& c, TensorId tensor, const Shape& shape) {
    const DType dtype = dtype_of(c, tensor);
    const Layout layout = traits_of(tensor).fixed_layout.value_or(c.layout);
    // calloc returns at once. Writing gigabytes of zeros would take seconds, deaf to Ctrl-C.
    const size_t size = shape.elements() * size_of(dtype);
    const std::shared_ptr<void> bytes(std::calloc(size, 1), std::free);
    if (bytes == nullptr) throw std::bad_alloc();
    target_ = {.data = bytes.get(),
               .dtype = dtype,
               .shape = shape,
               .strides = dense_view({}, dtype, shape, layout).strides};
    file.storage.push_back(bytes);
    file.tensors[std::string(name_of(tensor))] = {
        .type = stored_as(dtype),
        .shape = saved_shape(extents_of(c, tensor), shape, layout),
        .bytes = {static_cast<const char*>(bytes.get()), size}};
  }

  void put(const RowId& row, const float* values) const {
    void* data = target_.row(row.batch, row.token, row.head);
    for (int64_t d = 0; d < target_.shape.dim; ++d)
      store_element(data, target_.dtype, d, values[d]);
  }

 private:
  Tensor target_;
};

// Says where a rank's local row goes in the file, if anywhere.
using Destination = std::function<std::optional<RowId>(const RowId&)>;

// A slot of a rank's cache goes to the slot that its token would have on a single rank.
Destination cache_destination(const Case& c, const Shard& keys) {
  const auto saved_tokens = cache_slot_tokens(c, Shard::whole(c.seq_len));
  std::vector<int64_t> saved_slots(c.batch * c.seq_len);
  for (int64_t slot = 0; slot < std::ssize(saved_tokens); ++slot) {
    if (const auto& held = saved_tokens[slot])
      saved_slots[held->batch * c.seq_len + held->token] = slot;
  }
  return [&c, saved_slots,
          own_tokens = cache_slot_tokens(c, keys)](const RowId& row) -> std::optional<RowId> {
    const std::optional<RowId>& held = own_tokens[row.batch * c.page_size + row.token];
    if (!held) return {};
    const int64_t slot = saved_slots[held->batch * c.seq_len + held->token];
    return RowId{slot / c.page_size, slot % c.page_size, row.head};
  };
}

Destination destination_of(const Case& c, const Port& port) {
  if (is_cache(port.tensor)) return cache_destination(c, port.shard);
  return [port](const RowId& row) { return port.global_row(row); };
}

void add_block_tables(TensorFile& file, const PageTable& table) {
  const auto entries = std::make_shared<std::vector<int32_t>>(table.entries);
  file.storage.push_back(entries);
  file.tensors[std::string(name_of(TensorId::block_tables))] = {
      .type = Stored::int32,
      .shape = {std::ssize(*entries) / table.per_sequence, table.per_sequence},
      .bytes = {reinterpret_cast<const char*>(entries->data()), entries->size() * sizeof(int32_t)}};
}

}  // namespace

TensorFile file_of_inputs(const Case& c, const Inputs& inputs, ParallelFor& parallel) {
  constexpr int64_t kRowsInTask = 4096;
  TensorFile file{.metadata = {{"format", "pt"}, {"layout", std::string(name_of(c.layout))}}};
  for (const auto& entry : inputs) {
    const InputTensor& input = entry.second;
    const TensorWriter writer(file, c, entry.first, input.shape);
    const Shape& shape = input.shape;
    const int64_t rows = shape.batch * shape.rows * shape.heads;
    parallel.run(ceil_div(rows, kRowsInTask), [&](int64_t task) {
      std::vector<float> values(shape.dim);
      for (int64_t i = task * kRowsInTask; i < std::min(rows, (task + 1) * kRowsInTask); ++i) {
        const int64_t token = i / shape.heads;
        const RowId row{
            .batch = token / shape.rows, .token = token % shape.rows, .head = i % shape.heads};
        input.read(row, values);
        writer.put(row, values.data());
      }
    });
  }
  return file;
}

void add_tensor(TensorFile& file, const Case& c, TensorId tensor, const RowReader& read) {
  const Shape shape = shape_of(c, tensor);
  const TensorWriter writer(file, c, tensor, shape);
  std::vector<float> values(shape.dim);
  for_each_row(shape, [&](const RowId& row) {
    read(row, values);
    writer.put(row, values.data());
  });
}

void add_outputs(TensorFile& file, const Case& c, const Plan& plan,
                 const std::vector<std::vector<Observed>>& by_rank) {
  PageTable table;
  if (c.page_size > 0) {
    table = page_table_of(c, Shard::whole(c.seq_len));
    add_block_tables(file, table);
  }
  const std::vector<Port> outputs = plan.ports(0).outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorId tensor = outputs[i].tensor;
    Shape shape = shape_of(c, tensor);
    if (is_cache(tensor)) shape.batch = table.pages;
    const TensorWriter writer(file, c, tensor, shape);
    for (int rank = 0; rank < plan.ranks; ++rank) {
      const Port port = plan.ports(rank).outputs[i];
      const Destination destination = destination_of(c, port);
      const float* values = by_rank[rank][i].whole.data();
      for_each_row(port.view.shape, [&](const RowId& row) {
        if (const auto place = destination(row)) writer.put(*place, values);
        values += shape.dim;
      });
    }
  }
}

}  // namespace ringbench
