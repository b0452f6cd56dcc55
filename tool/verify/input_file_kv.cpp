// The part of InputFile that knows how keys and values are stored: in fp8 with scales, or latent.
#include <cmath>

#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/input_file.hpp"

namespace ringbench {

std::vector<TensorId> InputFile::keys_and_values() const {
  if (provides(TensorId::v)) return {TensorId::k, TensorId::v};
  return {TensorId::k};
}

std::optional<TensorId> InputFile::some_scale() const {
  for (const TensorId scale : {TensorId::k_scale, TensorId::v_scale}) {
    if (has(scale)) return scale;
  }
  return {};
}

bool InputFile::has_fp8_kv() const {
  return some_scale() || std::ranges::any_of(keys_and_values(), [&](TensorId tensor) {
           return first_part(stored_id(tensor)).type == Stored::fp8;
         });
}

void InputFile::require_kv_dtype(DType dtype, bool is_stated) const {
  const TensorPart& keys = tensors_.parts(stored_id(TensorId::k)).front();
  for (const TensorId tensor : stored_ids(keys_and_values())) {
    for (const TensorPart& part : tensors_.parts(tensor)) {
      if ((part.stored->type == Stored::fp8) != (keys.stored->type == Stored::fp8))
        refuse("only one of {} and {} is fp8; save both in one dtype", keys.label(), part.label());
      if (tensors_.is_in_raw_bytes(tensor) && (!is_stated || dtype != DType::fp8))
        refuse("{} holds plain bytes; if they are e4m3, add --kv-dtype fp8", part.label());
    }
  }
  if (dtype == DType::fp8 || !some_scale()) return;
  const TensorPart& scale = tensors_.parts(*some_scale()).front();
  refuse("{} scales an fp8 tensor, but --kv-dtype is {}; leave that flag out, or the scale with {}",
         scale.label(), name_of(dtype), scale.ignore_flag());
}

RowReader InputFile::scale_reader(TensorId scale, bool latent) const {
  if (latent && !has(scale)) scale = TensorId::k_scale;
  std::vector<float> scales(shape(TensorId::k).heads, 1);
  if (has(scale)) {
    const std::vector<TensorPart>& parts = tensors_.parts(scale);
    const std::vector<StoredView> copies = views(scale);
    for (int64_t head = 0; head < std::ssize(scales); ++head) {
      copies.front()({.head = head}, {&scales[head], 1});
      if (!std::isfinite(scales[head]))
        refuse("{} holds {} for KV head {}", parts.front().label(), scales[head], head);
      for (size_t copy = 0; copy < copies.size(); ++copy) {
        for (int64_t batch = 0; batch < copies[copy].shape().batch; ++batch) {
          float value = 0;
          copies[copy]({.batch = batch, .head = head}, {&value, 1});
          if (value == scales[head]) continue;
          refuse(
              "{} holds {} for KV head {}, but it is {} in {}; all ranks and batch rows must "
              "share their scales",
              parts[copy].label(), value, head, scales[head],
              copy == 0 ? "the first batch row" : quote(parts.front().path));
        }
      }
    }
  }
  return [scales](const RowId& row, std::span<float> value) { value[0] = scales[row.head]; };
}

// Wider keys beside a scale may not have been quantised yet, or may have it multiplied in already.
void InputFile::require_fp8_values(TensorId tensor, const RowId& row,
                                   std::span<const float> values) const {
  const auto inexact = std::ranges::find_if(values, [](float value) {
    return std::isfinite(value) && round_to(DType::fp8, value) != value;
  });
  if (inexact == values.end() || !some_scale()) return;
  const TensorPart& scale = tensors_.parts(*some_scale()).front();
  refuse(
      "{} scales an fp8 tensor, but {} holds {} at batch row {}, token {}, head {}, which is no "
      "e4m3 value; save the cache as it is stored, or multiply the scale in and leave it out with "
      "{}",
      scale.label(), name_of(tensor), *inexact, row.batch, row.token, row.head,
      scale.ignore_flag());
}

void InputFile::require_values_in_keys(const Case& c, const RowReader& read_keys,
                                       const RowReader& read_values,
                                       const std::function<bool(const RowId&)>& is_real) const {
  std::vector<float> keys(c.head_dim);
  std::vector<float> values(c.value_dim);
  for_each_real_row(c, TensorId::k, [&](const RowId& row) {
    reading_hooks.poll();
    if (!is_real(row)) return;
    read_keys(row, keys);
    read_values(row, values);
    if (std::equal(values.begin(), values.end(), keys.begin())) return;
    const TensorPart& part = tensors_.parts(stored_id(TensorId::v)).front();
    refuse(
        "--latent takes V from the first columns of K, but {} differs from them at batch row {}, "
        "token {}, head {}; leave out that flag, or the tensor with {}",
        part.label(), row.batch, row.token, row.head, part.ignore_flag());
  });
}

}  // namespace ringbench
