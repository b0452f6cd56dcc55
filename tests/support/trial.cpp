#include "tests/support/trial.hpp"

#include <sstream>

#include "kernels/random.hpp"

namespace ringbench::test {
namespace {

Strides strides_for(const Shape& shape, Layout layout) {
  const auto [batch, rows, heads, dim] = shape;
  if (layout == Layout::bhsd) return {heads * rows * dim, dim, rows * dim};
  if (layout == Layout::sbhd) return {heads * dim, batch * heads * dim, dim};
  if (layout == Layout::bshd) return dense_strides(shape);
  const int64_t row = heads * (dim + 1) + 2;
  return {rows * row + 3, row, dim + 1};
}

Bounded rounded(DType dtype, Bounded exact) {
  return {exact.value, exact.bound + least_error(dtype) +
                           unit_roundoff(dtype) * (std::abs(exact.value) + exact.bound)};
}

bool matches(double found, Bounded expected) {
  if (std::isnan(expected.value)) return std::isnan(found);
  if (std::isinf(expected.value)) return found == expected.value;
  return std::abs(found - expected.value) <= expected.bound;
}

std::string row_name(const char* name, int64_t b, int64_t r, int64_t h) {
  using std::to_string;
  return std::string(name) + "[" + to_string(b) + ", " + to_string(r) + ", " + to_string(h) + "]";
}

}  // namespace

int64_t Random::between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(derive(seed_, draws_++) % (most - least + 1));
}

float Random::normal(float deviation) { return random_element(seed_, draws_++, deviation); }

double unit_roundoff(DType dtype) {
  if (dtype == DType::fp32) return 0x1p-24;
  return dtype == DType::bf16 ? 0x1p-8 : 0x1p-11;
}

double least_error(DType dtype) { return dtype == DType::fp16 ? 0x1p-25 : 0x1p-124; }

double element(const Tensor& tensor, int64_t b, int64_t r, int64_t h, int64_t d) {
  return load_element(tensor.row(b, r, h), tensor.dtype, d);
}

std::vector<double> row_values(const Tensor& tensor, int64_t b, int64_t r, int64_t h) {
  std::vector<double> values(tensor.shape.dim);
  for (int64_t d = 0; d < tensor.shape.dim; ++d) values[d] = element(tensor, b, r, h, d);
  return values;
}

void fill_row(const Tensor& tensor, int64_t b, int64_t r, int64_t h, float value) {
  for (int64_t d = 0; d < tensor.shape.dim; ++d) {
    store_element(tensor.row(b, r, h), tensor.dtype, d, value);
  }
}

void for_each_row(const Shape& shape, const std::function<void(int64_t, int64_t, int64_t)>& body) {
  for (int64_t b = 0; b < shape.batch; ++b) {
    for (int64_t r = 0; r < shape.rows; ++r) {
      for (int64_t h = 0; h < shape.heads; ++h) body(b, r, h);
    }
  }
}

char* Trial::allocate(int64_t bytes) {
  Buffer& buffer = buffers_.emplace_back();
  buffer.bytes = std::max<int64_t>(bytes, 1);
  void* data = nullptr;
  if (posix_memalign(&data, 256, buffer.bytes) != 0) throw std::bad_alloc();
  buffer.data.reset(static_cast<char*>(data));
  memset(data, 0xff, buffer.bytes);  // NaN in every dtype
  return buffer.data.get();
}

Tensor Trial::blank(DType dtype, const Shape& shape, Layout layout) {
  const Strides strides = strides_for(shape, layout);
  const int64_t lead = layout == Layout::odd ? 1 : 0;
  const int64_t span =
      shape.elements() == 0
          ? 1
          : strides.offset(shape.batch - 1, shape.rows - 1, shape.heads - 1) + shape.dim;
  return {allocate((lead + span) * size_of(dtype)) + lead * size_of(dtype), dtype, shape, strides};
}

Tensor Trial::normal(DType dtype, const Shape& shape, Layout layout, float deviation) {
  const Tensor tensor = blank(dtype, shape, layout);
  for_each_row(shape, [&](int64_t b, int64_t r, int64_t h) {
    for (int64_t d = 0; d < shape.dim; ++d) {
      store_element(tensor.row(b, r, h), dtype, d, random.normal(deviation));
    }
  });
  return tensor;
}

void Trial::expect_row(const char* name, const Tensor& tensor, int64_t b, int64_t r, int64_t h,
                       const std::vector<Bounded>& row) {
  expectations_.push_back({row_name(name, b, r, h), tensor.row(b, r, h), tensor.dtype, row});
  for (Bounded& value : expectations_.back().values) value = rounded(tensor.dtype, value);
}

void Trial::expect_float(const char* name, float* array, int64_t index, Bounded expected) {
  expectations_.push_back({std::string(name) + "[" + std::to_string(index) + "]",
                           array + index,
                           DType::fp32,
                           {rounded(DType::fp32, expected)}});
}

void Trial::expect_exactly(const char* name, const Tensor& tensor, int64_t b, int64_t r, int64_t h,
                           const std::vector<double>& row) {
  expectations_.push_back({row_name(name, b, r, h), tensor.row(b, r, h), tensor.dtype, {}});
  for (const double value : row) expectations_.back().values.push_back({value, 0});
}

std::string Trial::first_miss() const {
  for (const auto& [where, data, dtype, values] : expectations_) {
    for (int64_t d = 0; d < std::ssize(values); ++d) {
      const double found = load_element(data, dtype, d);
      if (matches(found, values[d])) continue;
      std::ostringstream text;
      text.precision(9);
      text << where << " element " << d << " is " << found << ", not within " << values[d].bound
           << " of " << values[d].value;
      return text.str();
    }
  }
  return {};
}

std::string Trial::judge(const Launch& launch, const Runner& run) {
  // With the outputs blanked, memory must be the same before and after.
  const auto without_outputs = [&] {
    std::vector<std::string> copies;
    copies.reserve(buffers_.size());
    for (const auto& [start, bytes] : buffers_) {
      std::string& copy = copies.emplace_back(start.get(), bytes);
      for (const Expectation& output : expectations_) {
        const uint64_t offset =
            reinterpret_cast<uintptr_t>(output.data) - reinterpret_cast<uintptr_t>(start.get());
        if (offset >= copy.size()) continue;
        memset(&copy[offset], 0, output.values.size() * size_of(output.dtype));
      }
    }
    return copies;
  };
  const std::vector<std::string> before = without_outputs();
  run(launch, buffers_);
  if (without_outputs() != before) return "memory outside the outputs was changed";
  return first_miss();
}

}  // namespace ringbench::test
