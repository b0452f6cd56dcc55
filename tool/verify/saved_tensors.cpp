#include "tool/verify/saved_tensors.hpp"

#include "tool/plan/pages.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// A new tensor of a file, zero until rows are put in it.
class Writer {
 public:
  Writer(TensorFile& file, const Case& c, TensorId name, DType dtype, const Shape& shape) {
    const Layout layout = traits_of(name).fixed_layout.value_or(c.layout);
    const auto bytes = std::make_shared<std::string>(shape.elements() * size_of(dtype), '\0');
    tensor_ = {bytes->data(), dtype, shape, dense_view({}, dtype, shape, layout).strides};
    file.storage.push_back(bytes);
    file.tensors[std::string(name_of(name))] = {stored_as(dtype), extents(c, name, shape, layout),
                                                *bytes};
  }

  void put(const RowId& row, const float* values) const {
    void* target = tensor_.row(row.batch, row.token, row.head);
    for (int64_t d = 0; d < tensor_.shape.dim; ++d)
      store_element(target, tensor_.dtype, d, values[d]);
  }

 private:
  // Without the dimensions that are only there to make four.
  static std::vector<int64_t> extents(const Case& c, TensorId name, const Shape& s, Layout layout) {
    if (name == TensorId::lse) return {s.batch, s.heads, s.rows};
    if (name == TensorId::sinks) return {s.heads};
    if (name == TensorId::alibi_slopes) return {s.batch, s.heads};
    if (name == TensorId::norm_gain) return {s.dim};
    if (name == TensorId::w_qkv || name == TensorId::w_out) return {s.rows, s.dim};
    return c.layer ? std::vector{s.batch, s.rows, s.dim} : stored_shape(s, layout);
  }

  Tensor tensor_;
};

template <class Visit>
void for_each_row(const Shape& shape, Visit visit) {
  for (RowId row; row.batch < shape.batch; ++row.batch) {
    for (row.token = 0; row.token < shape.rows; ++row.token) {
      for (row.head = 0; row.head < shape.heads; ++row.head) visit(row);
    }
  }
}

// Where a rank's local row goes in the file, if anywhere.
using Destination = std::function<std::optional<RowId>(const RowId&)>;

Destination destination_of(const Case& c, const Port& port) {
  if (!is_cache(port.tensor)) {
    return [shard = port.shard](const RowId& row) {
      return RowId{row.batch, shard.token(row.token), row.head};
    };
  }
  const auto whole = cache_tenants(c, Shard::whole(c.seq_len));
  std::vector<int64_t> slots(c.batch * c.seq_len);
  for (size_t slot = 0; slot < whole.size(); ++slot) {
    if (whole[slot]) slots[whole[slot]->batch * c.seq_len + whole[slot]->token] = slot;
  }
  return [&c, slots,
          tenants = cache_tenants(c, port.shard)](const RowId& row) -> std::optional<RowId> {
    const std::optional<RowId>& tenant = tenants[row.batch * c.page_size + row.token];
    if (!tenant) return {};
    const int64_t slot = slots[tenant->batch * c.seq_len + tenant->token];
    return RowId{slot / c.page_size, slot % c.page_size, row.head};
  };
}

void add_block_tables(TensorFile& file, const PageTable& table) {
  const auto entries = std::make_shared<std::vector<int32_t>>(table.entries);
  file.storage.push_back(entries);
  file.tensors[std::string(name_of(TensorId::block_tables))] = {
      Stored::int32,
      {std::ssize(*entries) / table.per_sequence, table.per_sequence},
      {reinterpret_cast<const char*>(entries->data()), entries->size() * sizeof(int32_t)}};
}

}  // namespace

TensorFile file_of_inputs(const Case& c, const Inputs& inputs) {
  TensorFile file{.metadata = {{"format", "pt"}, {"layout", std::string(name_of(c.layout))}}};
  for (const auto& entry : inputs) {
    const Source& source = entry.second;
    const Writer writer(file, c, entry.first, source.dtype, source.shape);
    std::vector<float> values(source.shape.dim);
    for_each_row(source.shape, [&](const RowId& row) {
      source.read(row, values);
      writer.put(row, values.data());
    });
  }
  return file;
}

void add_outputs(TensorFile& file, const Case& c, const Plan& plan,
                 const std::vector<std::vector<Observed>>& by_rank) {
  const std::vector<Port> outputs = plan.ports(0).outputs;
  const PageTable table = c.page_size > 0 ? page_table_of(c, Shard::whole(c.seq_len)) : PageTable{};
  if (c.page_size > 0) add_block_tables(file, table);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorId name = outputs[i].tensor;
    Shape shape = outputs[i].view.shape;
    if (is_cache(name)) {
      shape.batch = table.pages;
    } else {
      shape.rows = is_per_key(name) ? c.seq_len : c.query_len;
    }
    const Writer writer(file, c, name, outputs[i].view.dtype, shape);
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
