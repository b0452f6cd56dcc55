// The checks of kernels/rowwise.hpp and kernels/layer.hpp.
#include "kernels/random.hpp"
#include "tests/support/checks.hpp"

namespace ringbench::test {
namespace {

// A trial with a random shape, whose tensors each get a layout of their own.
class RowTrial : public Trial {
 public:
  explicit RowTrial(uint64_t seed) : Trial(seed) {
    shape = {random.between(1, 3), random.one_in(12) ? 0 : random.between(1, 40),
             random.between(1, 3), random.pick<int64_t>({1, 7, 64, 128, 129, 600})};
    dtype = any_dtype();
  }

  DType any_dtype() { return static_cast<DType>(random.between(0, 2)); }
  Layout any_layout() { return static_cast<Layout>(random.between(0, 3)); }
  Tensor input(DType type) { return normal(type, shape, any_layout()); }
  Tensor output(DType type) { return blank(type, shape, any_layout()); }
  Tensor tokens(int64_t width) {
    return normal(dtype, {shape.batch, shape.rows, 1, width}, Layout::bshd);
  }
  Shape widened() const { return {shape.batch, shape.rows, shape.heads, shape.dim + 1}; }
  float* per_row() { return blank_floats(shape.batch * shape.heads * shape.rows); }

  Shape shape;
  DType dtype;
};

// factor * row, where the factor comes of a few fp32 steps.
std::vector<Bounded> scaled(const std::vector<double>& row, double factor, double relative_error) {
  std::vector<Bounded> result;
  result.reserve(row.size());
  for (const double x : row) result.push_back({factor * x, relative_error * std::abs(factor * x)});
  return result;
}

std::vector<double> times(std::vector<double> left, const std::vector<double>& right) {
  for (size_t i = 0; i < left.size(); ++i) left[i] *= right[i];
  return left;
}

constexpr float kEpsilon = 1e-2F;

double inverse_rms(const std::vector<double>& x) {
  return 1 / std::sqrt(dot(x, x).value / std::ssize(x) + kEpsilon);
}

std::string judge_generate(RowTrial trial, uint64_t seed, const Runner& run) {
  std::vector<int32_t> positions(trial.shape.rows);
  std::vector<int32_t> real_rows(trial.shape.batch);
  for (int32_t& position : positions) position = trial.random.between(-50, 1 << 24);
  for (int32_t& rows : real_rows) rows = trial.random.between(0, trial.shape.rows);
  const Generate generate{trial.output(trial.dtype), trial.array(positions), trial.array(real_rows),
                          seed, trial.random.pick<float>({1, 0.5F, 0, 1e-5F, 3e4F})};
  for_each_row(trial.shape, [&](int64_t b, int64_t r, int64_t h) {
    fill_row(generate.target, b, r, h, 1);
    std::vector<double> row(trial.shape.dim, NAN);
    for (int64_t d = 0; d < trial.shape.dim && r < real_rows[b]; ++d) {
      row[d] = round_to(trial.dtype,
                        random_element(row_key(seed, b, positions[r], h), d, generate.deviation));
    }
    trial.expect_exactly("target", generate.target, b, r, h, row);
  });
  return trial.judge(generate, run);
}

std::string judge_copy(RowTrial& trial, Copy copy, const Runner& run) {
  const bool adds = copy.addend.data != nullptr;
  if (adds) copy.target = trial.random.pick<Tensor>({copy.target, copy.source, copy.addend});
  // Ties in bf16 and fp16, fp16's overflow and subnormals, and what is not finite.
  const std::vector<float> awkward{0x1.01p0F, 0x1.03p0F,  0x1.002p0F, 0x1.006p0F, 65519,
                                   65520,     0x1.8p-24F, INFINITY,   -INFINITY,  NAN};
  for_each_row(trial.shape, [&](int64_t b, int64_t r, int64_t h) {
    store_element(copy.source.row(b, r, h), trial.dtype,
                  trial.random.between(0, trial.shape.dim - 1), trial.random.pick(awkward));
    std::vector<double> row = row_values(copy.source, b, r, h);
    for (int64_t d = 0; d < trial.shape.dim; ++d) {
      const float addend = adds ? element(copy.addend, b, r, h, d) : 0;
      row[d] = round_to(copy.target.dtype, static_cast<float>(row[d]) + addend);
    }
    trial.expect_exactly("target", copy.target, b, r, h, row);
  });
  return trial.judge(copy, run);
}

std::string judge_move_tokens(RowTrial trial, const Runner& run) {
  const Shape& from = trial.shape;
  const Shape to{5, 4, from.heads, from.dim};
  MoveTokens move{trial.blank(trial.dtype, to, trial.any_layout()), trial.input(trial.dtype)};
  std::vector<MoveTokens::Move> moves;
  for (int64_t token = to.batch * to.rows - 1; token >= 0 && from.rows > 0; --token) {
    if (trial.random.one_in(3)) continue;
    const int64_t source = trial.random.between(0, from.batch * from.rows - 1);
    moves.push_back({token, source});
    for (int64_t h = 0; h < to.heads; ++h) {
      trial.expect_exactly("target", move.target, token / to.rows, token % to.rows, h,
                           row_values(move.source, source / from.rows, source % from.rows, h));
    }
  }
  move.moves = trial.array(moves);
  move.count = std::ssize(moves);
  return trial.judge(move, run);
}

RowTrial fp8_trial(uint64_t seed) {
  RowTrial trial(seed);
  trial.dtype = DType::fp8;
  return trial;
}

}  // namespace

std::string check_generate(uint64_t seed, const Runner& run) {
  return judge_generate(RowTrial(seed), seed, run);
}

std::string check_generate_fp8(uint64_t seed, const Runner& run) {
  return judge_generate(fp8_trial(seed), seed, run);
}

std::string check_copy(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  Copy copy{trial.output(trial.any_dtype()), trial.input(trial.dtype)};
  if (trial.random.one_in(2)) copy.addend = trial.input(trial.any_dtype());
  return judge_copy(trial, copy, run);
}

std::string check_copy_fp8(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  const DType target = trial.random.pick<DType>({trial.any_dtype(), DType::fp8});
  if (target != DType::fp8 || trial.random.one_in(2)) trial.dtype = DType::fp8;
  const auto deviation = trial.random.pick<float>({0x1p-6F, 1, 200});
  const Copy copy{trial.output(target),
                  trial.normal(trial.dtype, trial.shape, trial.any_layout(), deviation)};
  return judge_copy(trial, copy, run);
}

std::string check_move_tokens(uint64_t seed, const Runner& run) {
  return judge_move_tokens(RowTrial(seed), run);
}

std::string check_move_tokens_fp8(uint64_t seed, const Runner& run) {
  return judge_move_tokens(fp8_trial(seed), run);
}

std::string check_max_lse(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  float* lses = trial.blank_floats(trial.shape.elements());
  const MaxLse maximum{.max_lse = trial.per_row(), .lses = lses, .shape = trial.shape};
  const int64_t rows = trial.shape.elements() / trial.shape.dim;
  for (int64_t i = 0; i < rows; ++i) {
    const bool sees_no_key = trial.random.one_in(8);
    float largest = kEmptyLse;
    for (int64_t partial = 0; partial < trial.shape.dim; ++partial) {
      const bool empty = sees_no_key || trial.random.one_in(8);
      lses[partial * rows + i] = empty ? kEmptyLse : trial.random.normal(30) - 60;
      largest = std::max(largest, lses[partial * rows + i]);
    }
    trial.expect_float("max_lse", maximum.max_lse, i, {largest, 0});
  }
  return trial.judge(maximum, run);
}

std::string check_weigh(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  float* max_lse = trial.per_row();
  const Weigh weigh{trial.blank(DType::fp32, trial.widened(), trial.any_layout()),
                    {trial.input(DType::fp32), trial.per_row()},
                    max_lse};
  for_each_row(trial.shape, [&](int64_t b, int64_t r, int64_t h) {
    const int64_t i = place(trial.shape, b, r, h);
    max_lse[i] = trial.random.one_in(8) ? kEmptyLse : trial.random.normal(30);
    const double lse = weigh.partial.lse[i] =
        trial.random.one_in(8) ? kEmptyLse : max_lse[i] - std::abs(trial.random.normal());
    std::vector<double> row = row_values(weigh.partial.out, b, r, h);
    row.push_back(1);
    const double weight = lse == kEmptyLse ? 0 : std::exp(lse - max_lse[i]);
    trial.expect_row("sums", weigh.sums, b, r, h, scaled(row, weight, sum_error(1)));
  });
  return trial.judge(weigh, run);
}

std::string check_normalize(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  float* max_lse = trial.per_row();
  const Normalize normalize{{trial.output(trial.dtype), trial.per_row()},
                            trial.normal(DType::fp32, trial.widened(), trial.any_layout()),
                            max_lse};
  for_each_row(trial.shape, [&](int64_t b, int64_t r, int64_t h) {
    const int64_t i = place(trial.shape, b, r, h);
    const bool empty = trial.random.one_in(8);
    const double total = empty ? 0.0F : 1 + std::abs(trial.random.normal());
    store_element(normalize.sums.row(b, r, h), DType::fp32, trial.shape.dim, total);
    max_lse[i] = empty ? kEmptyLse : trial.random.normal(30);
    std::vector<double> row = row_values(normalize.sums, b, r, h);
    row.pop_back();
    trial.expect_row("out", normalize.result.out, b, r, h,
                     scaled(row, empty ? 0 : 1 / total, sum_error(1)));
    trial.expect_float("lse", normalize.result.lse, i,
                       {max_lse[i] + std::log(total), sum_error(1)});
  });
  return trial.judge(normalize, run);
}

std::string check_row_dots(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  const RowDots dots{trial.per_row(), trial.input(trial.dtype), trial.input(trial.any_dtype())};
  for_each_row(trial.shape, [&](int64_t b, int64_t r, int64_t h) {
    trial.expect_float("dots", dots.dots, place(trial.shape, b, r, h),
                       dot(row_values(dots.left, b, r, h), row_values(dots.right, b, r, h)));
  });
  return trial.judge(dots, run);
}

std::string check_rms_norm(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  const int64_t width = trial.shape.dim;
  const RmsNorm norm{trial.tokens(width), trial.tokens(width),
                     trial.normal(trial.dtype, {1, 1, 1, width}, Layout::bshd), kEpsilon};
  for_each_row(norm.source.shape, [&](int64_t b, int64_t r, int64_t h) {
    const std::vector<double> x = row_values(norm.source, b, r, h);
    trial.expect_row(
        "target", norm.target, b, r, h,
        scaled(times(x, row_values(norm.gain, 0, 0, 0)), inverse_rms(x), sum_error(width)));
  });
  return trial.judge(norm, run);
}

std::string check_rms_norm_backward(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  const int64_t width = trial.shape.dim;
  const RmsNormBackward norm{trial.tokens(width), trial.tokens(width), trial.tokens(width),
                             trial.normal(trial.dtype, {1, 1, 1, width}, Layout::bshd), kEpsilon};
  for_each_row(norm.source.shape, [&](int64_t b, int64_t r, int64_t h) {
    const std::vector<double> x = row_values(norm.source, b, r, h);
    const std::vector<double> g =
        times(row_values(norm.dtarget, b, r, h), row_values(norm.gain, 0, 0, 0));
    const double inverse = inverse_rms(x);
    const Bounded along = dot(g, x);
    std::vector<Bounded> row = scaled(g, inverse, sum_error(width));
    for (int64_t d = 0; d < width; ++d) {
      const double factor = x[d] * std::pow(inverse, 3) / width;
      row[d].value -= factor * along.value;
      row[d].bound +=
          std::abs(factor) * (along.bound + 3 * sum_error(width) * std::abs(along.value));
    }
    trial.expect_row("dsource", norm.dsource, b, r, h, row);
  });
  return trial.judge(norm, run);
}

std::string check_project(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  trial.shape.rows *= 3;
  const int64_t inputs = trial.shape.dim;
  const int64_t outputs = trial.random.pick<int64_t>({1, 13, 64, 211});
  const bool transposed = trial.random.one_in(2);
  const Shape weights = transposed ? Shape{1, inputs, 1, outputs} : Shape{1, outputs, 1, inputs};
  const Project project{trial.tokens(outputs), trial.tokens(inputs),
                        trial.normal(trial.dtype, weights, Layout::bshd), transposed};
  std::vector<std::vector<double>> columns(outputs);
  for (int64_t o = 0; o < outputs; ++o) {
    for (int64_t i = 0; i < inputs; ++i) {
      columns[o].push_back(element(project.weights, 0, transposed ? i : o, 0, transposed ? o : i));
    }
  }
  for_each_row(project.source.shape, [&](int64_t b, int64_t r, int64_t h) {
    const std::vector<double> token = row_values(project.source, b, r, h);
    std::vector<Bounded> row(outputs);
    for (int64_t o = 0; o < outputs; ++o) row[o] = dot(token, columns[o]);
    trial.expect_row("target", project.target, b, r, h, row);
  });
  return trial.judge(project, run);
}

std::string check_rotate(uint64_t seed, const Runner& run) {
  RowTrial trial(seed);
  const int64_t half = trial.shape.dim;
  trial.shape.dim *= 2;
  std::vector<float> angles;
  for (int64_t i = 0; i < trial.shape.rows * half; ++i) {
    const float angle = trial.random.normal(2);
    angles.insert(angles.end(), {std::cos(angle), std::sin(angle)});
  }
  const Rotate rotate{trial.input(trial.dtype), trial.array(angles), trial.random.one_in(2)};
  for_each_row(trial.shape, [&](int64_t b, int64_t r, int64_t h) {
    const std::vector<double> x = row_values(rotate.target, b, r, h);
    std::vector<Bounded> row(2 * half);
    for (int64_t i = 0; i < half; ++i) {
      const double cosine = angles[2 * (r * half + i)];
      const double sine = angles[2 * (r * half + i) + 1] * (rotate.inverse ? -1 : 1);
      row[i] = dot({x[i], x[half + i]}, {cosine, -sine});
      row[half + i] = dot({x[i], x[half + i]}, {sine, cosine});
    }
    trial.expect_row("target", rotate.target, b, r, h, row);
  });
  return trial.judge(rotate, run);
}

}  // namespace ringbench::test
