// The kernels that make one pass over rows. Each widens a segment of a row to fp32, works on it
// with a plain loop, and narrows it again.
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/factors.hpp"
#include "kernels/random.hpp"

namespace ringbench::cpu {
namespace {

constexpr int64_t kSegment = 512;
using Segment = std::array<float, kSegment>;

// Calls body(first element, count) for each segment of a row.
template <class Body>
void for_each_segment(int64_t dim, const Body& body) {
  for (int64_t first = 0; first < dim; first += kSegment) {
    body(first, std::min(kSegment, dim - first));
  }
}

class Row {
 public:
  Row(const Context& context, const Tensor& tensor, int64_t batch, int64_t row, int64_t head)
      : set_(*context.set),
        dtype_(tensor.dtype),
        data_(static_cast<char*>(tensor.row(batch, row, head))) {}

  Segment load(int64_t first, int64_t count) const {
    Segment values;
    set_.widen(data_ + first * size_of(dtype_), dtype_, count, values.data());
    return values;
  }

  void store(int64_t first, int64_t count, const Segment& values) const {
    set_.narrow(values.data(), count, dtype_, data_ + first * size_of(dtype_));
  }

 private:
  const InstructionSet& set_;
  DType dtype_;
  char* data_;
};

float dot(const Segment& left, const Segment& right, int64_t count) {
  float sum = 0.0F;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += left[i] * right[i];
  return sum;
}

float dot(const Row& left, const Row& right, int64_t dim) {
  float sum = 0.0F;
  for_each_segment(dim, [&](int64_t first, int64_t count) {
    sum += dot(left.load(first, count), right.load(first, count), count);
  });
  return sum;
}

void multiply(Segment& values, const Segment& factors, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) values[i] *= factors[i];
}

void copy_scaled(const Row& target, float factor, const Row& source, int64_t dim) {
  for_each_segment(dim, [&](int64_t first, int64_t count) {
    Segment values = source.load(first, count);
    scale(values.data(), factor, count);
    target.store(first, count, values);
  });
}

// In a dense [batch, heads, rows] array.
int64_t place(const Shape& shape, int64_t b, int64_t r, int64_t h) {
  return (b * shape.heads + h) * shape.rows + r;
}

float inverse_rms(const Row& row, int64_t dim, float epsilon) {
  return 1.0F / std::sqrt(dot(row, row, dim) / static_cast<float>(dim) + epsilon);
}

}  // namespace

void execute(const Generate& generate, const Context& context) {
  const Shape& shape = generate.target.shape;
  parallel_rows(context, shape, [&](int64_t b, int64_t r, int64_t h) {
    const bool real = generate.real_rows == nullptr || r < generate.real_rows[b];
    const uint64_t key = row_key(generate.key, b, generate.positions[r], h);
    for_each_segment(shape.dim, [&](int64_t first, int64_t count) {
      Segment values;
      if (real) {
        context.set->generate(key, {first, first + count}, generate.deviation, values.data());
      } else {
        std::fill_n(values.begin(), count, NAN);
      }
      Row(context, generate.target, b, r, h).store(first, count, values);
    });
  });
}

void execute(const Copy& copy, const Context& context) {
  const Shape& shape = copy.target.shape;
  const bool adds = copy.addend.data != nullptr;
  parallel_rows(context, shape, [&](int64_t b, int64_t r, int64_t h) {
    if (!adds && copy.target.dtype == copy.source.dtype) {
      memmove(copy.target.row(b, r, h), copy.source.row(b, r, h),
              shape.dim * size_of(copy.target.dtype));
      return;
    }
    for_each_segment(shape.dim, [&](int64_t first, int64_t count) {
      Segment values = Row(context, copy.source, b, r, h).load(first, count);
      if (adds) {
        const Segment addend = Row(context, copy.addend, b, r, h).load(first, count);
        add_scaled(values.data(), 1.0F, addend.data(), count);
      }
      Row(context, copy.target, b, r, h).store(first, count, values);
    });
  });
}

void execute(const MoveTokens& move, const Context& context) {
  const Shape moved{1, move.count, move.target.shape.heads, move.target.shape.dim};
  const auto row_of = [](const Tensor& tensor, int64_t token, int64_t head) {
    return tensor.row(token / tensor.shape.rows, token % tensor.shape.rows, head);
  };
  parallel_rows(context, moved, [&](int64_t /*batch*/, int64_t i, int64_t h) {
    memmove(row_of(move.target, move.moves[i].to, h), row_of(move.source, move.moves[i].from, h),
            moved.dim * size_of(move.target.dtype));
  });
}

void execute(const MaxLse& maximum, const Context& context) {
  const Shape& shape = maximum.shape;
  const int64_t stride = shape.batch * shape.heads * shape.rows;
  parallel_rows(context, shape, [&](int64_t b, int64_t r, int64_t h) {
    const int64_t i = place(shape, b, r, h);
    float largest = kEmptyLse;
    for (int64_t partial = 0; partial < shape.dim; ++partial)
      largest = std::max(largest, maximum.lses[partial * stride + i]);
    maximum.max_lse[i] = largest;
  });
}

void execute(const Weigh& weigh, const Context& context) {
  const Shape& shape = weigh.partial.out.shape;
  parallel_rows(context, shape, [&](int64_t b, int64_t r, int64_t h) {
    const int64_t i = place(shape, b, r, h);
    const float weight = relative_weight(weigh.partial.lse[i], weigh.max_lse[i]);
    copy_scaled({context, weigh.sums, b, r, h}, weight, {context, weigh.partial.out, b, r, h},
                shape.dim);
    static_cast<float*>(weigh.sums.row(b, r, h))[shape.dim] = weight;
  });
}

void execute(const Normalize& normalize, const Context& context) {
  const Shape& shape = normalize.result.out.shape;
  parallel_rows(context, shape, [&](int64_t b, int64_t r, int64_t h) {
    const int64_t i = place(shape, b, r, h);
    const float total = load_element(normalize.sums.row(b, r, h), normalize.sums.dtype, shape.dim);
    copy_scaled({context, normalize.result.out, b, r, h}, normalizer(total),
                {context, normalize.sums, b, r, h}, shape.dim);
    normalize.result.lse[i] = total_lse(normalize.max_lse[i], total);
  });
}

void execute(const RowDots& dots, const Context& context) {
  const Shape& shape = dots.left.shape;
  parallel_rows(context, shape, [&](int64_t b, int64_t r, int64_t h) {
    dots.dots[place(shape, b, r, h)] =
        dot(Row(context, dots.left, b, r, h), Row(context, dots.right, b, r, h), shape.dim);
  });
}

void execute(const RmsNorm& norm, const Context& context) {
  const Shape& shape = norm.target.shape;
  parallel_rows(context, shape, [&](int64_t b, int64_t r, int64_t h) {
    const Row source(context, norm.source, b, r, h);
    const Row gain(context, norm.gain, 0, 0, 0);
    const float inverse = inverse_rms(source, shape.dim, norm.epsilon);
    for_each_segment(shape.dim, [&](int64_t first, int64_t count) {
      Segment values = source.load(first, count);
      scale(values.data(), inverse, count);
      multiply(values, gain.load(first, count), count);
      Row(context, norm.target, b, r, h).store(first, count, values);
    });
  });
}

// With g = gain * dtarget: dsource = (g - source * mean(g * source) / rms^2) / rms
void execute(const RmsNormBackward& norm, const Context& context) {
  const Shape& shape = norm.dsource.shape;
  parallel_rows(context, shape, [&](int64_t b, int64_t r, int64_t h) {
    const Row source(context, norm.source, b, r, h);
    const auto gained = [&](int64_t first, int64_t count) {
      Segment values = Row(context, norm.dtarget, b, r, h).load(first, count);
      multiply(values, Row(context, norm.gain, 0, 0, 0).load(first, count), count);
      return values;
    };
    float along = 0.0F;
    for_each_segment(shape.dim, [&](int64_t first, int64_t count) {
      along += dot(gained(first, count), source.load(first, count), count);
    });
    const float inverse = inverse_rms(source, shape.dim, norm.epsilon);
    const float shrink = along / static_cast<float>(shape.dim) * inverse * inverse;
    for_each_segment(shape.dim, [&](int64_t first, int64_t count) {
      Segment values = gained(first, count);
      add_scaled(values.data(), -shrink, source.load(first, count).data(), count);
      scale(values.data(), inverse, count);
      Row(context, norm.dsource, b, r, h).store(first, count, values);
    });
  });
}

void execute(const Rotate& rotate, const Context& context) {
  const int64_t half = rotate.target.shape.dim / 2;
  const float direction = rotate.inverse ? -1.0F : 1.0F;
  parallel_rows(context, rotate.target.shape, [&](int64_t b, int64_t r, int64_t h) {
    const Row row(context, rotate.target, b, r, h);
    for_each_segment(half, [&](int64_t first, int64_t count) {
      const float* angles = rotate.angles + 2 * (r * half + first);
      Segment xs = row.load(first, count);
      Segment ys = row.load(half + first, count);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        const float cosine = angles[2 * i];
        const float sine = direction * angles[2 * i + 1];
        const float x = xs[i];
        xs[i] = x * cosine - ys[i] * sine;
        ys[i] = x * sine + ys[i] * cosine;
      }
      row.store(first, count, xs);
      row.store(half + first, count, ys);
    });
  });
}

}  // namespace ringbench::cpu
