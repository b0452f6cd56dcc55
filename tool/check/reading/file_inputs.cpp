#include "tool/check/reading/file_inputs.hpp"

namespace ringbench {
namespace {

RowFilter real_rows_of(TensorId tensor, const reference::MaskRules& mask) {
  return [tensor, &mask](int64_t batch, int64_t token) {
    if (is_per_key(tensor)) return mask.is_real_key(batch, token);
    return !is_per_query(tensor) || mask.is_real_query(batch, token);
  };
}

RowReader input_reader(const PlacedFiles& files, TensorId tensor, const RowFilter& is_real) {
  if (files.file.paged() && cache_for(tensor)) return files.file.reader(tensor);
  const std::vector<StoredView> views = files.file.views(tensor);
  PlacedTensor placed = is_per_head(tensor) ? PlacedTensor(views, nullptr)
                                            : files.place(tensor, views, side_of(tensor));
  files.require_equal_copies(tensor, placed, is_real);
  return placed;
}

bool holds_only_fp8(std::span<const float> values) {
  return std::ranges::all_of(values, [](float x) { return round_to(DType::fp8, x) == x; });
}

// Refuses the first real row that is not finite, or that has a scale and is not in fp8.
void require_finite_input(const InputFile& file, TensorId tensor, const InputTensor& input,
                          const RowFilter& is_real, ParallelFor& parallel) {
  constexpr int64_t kTokensInATask = 1024;
  const Shape& shape = input.shape;
  const int64_t tokens = shape.batch * shape.rows;
  const bool is_scaled = input.dtype == DType::fp8 && file.some_scale();
  std::vector<std::optional<RowId>> first_bad(ceil_div(tokens, kTokensInATask));
  parallel.run(std::ssize(first_bad), [&](int64_t task) {
    std::vector<float> values(shape.dim);
    for (int64_t i = task * kTokensInATask; i < std::min(tokens, (task + 1) * kTokensInATask);
         ++i) {
      RowId row{.batch = i / shape.rows, .token = i % shape.rows};
      if (!is_real(row.batch, row.token)) continue;
      for (; row.head < shape.heads; ++row.head) {
        input.stored(row, values);
        if (is_scaled ? holds_only_fp8(values) : is_finite_in(input.dtype, values)) continue;
        first_bad[task] = row;
        return;
      }
    }
  });
  std::vector<float> values(shape.dim);
  for (const std::optional<RowId>& row : first_bad) {
    if (!row) continue;
    input.stored(*row, values);
    file.require_finite(tensor, input.dtype, *row, values);
  }
}

}  // namespace

Inputs read_inputs(const PlacedFiles& files, const reference::MaskRules& mask,
                   ParallelFor& parallel) {
  const Case& c = files.c;
  if (files.file.paged()) files.file.require_pages(c);
  std::vector<TensorId> wanted = {TensorId::q, TensorId::k};
  if (!c.latent || files.file.provides(TensorId::v)) wanted.push_back(TensorId::v);
  if (c.has_fp8_kv()) wanted.insert(wanted.end(), {TensorId::k_scale, TensorId::v_scale});
  if (c.backward) wanted.push_back(TensorId::dout);
  if (c.sinks) wanted.push_back(TensorId::sinks);
  if (c.alibi) wanted.push_back(TensorId::alibi_slopes);

  Inputs inputs;
  for (const TensorId tensor : wanted) {
    InputTensor& input =
        inputs[tensor] = {.shape = shape_of(c, tensor), .dtype = dtype_of(c, tensor)};
    if (tensor == TensorId::alibi_slopes && !files.file.has(tensor)) {
      input.stored = default_alibi_slopes(c.heads);
      continue;
    }
    if (traits_of(tensor).role == TensorRole::scale) {
      input.stored = files.file.scale_reader(tensor, c.latent);
      continue;
    }
    const RowFilter is_real = real_rows_of(tensor, mask);
    input.stored = input_reader(files, tensor, is_real);
    require_finite_input(files.file, tensor, input, is_real, parallel);
  }
  if (c.latent && inputs.contains(TensorId::v)) {
    files.file.require_values_in_keys(
        c, inputs.at(TensorId::k).stored, inputs.at(TensorId::v).stored,
        [&](const RowId& row) { return mask.is_real_key(row.batch, row.token); });
    inputs.erase(TensorId::v);
  }
  return inputs;
}

}  // namespace ringbench
