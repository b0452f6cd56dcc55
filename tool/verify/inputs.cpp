#include "tool/verify/inputs.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/random.hpp"
#include "tool/plan/seeds.hpp"
#include "tool/verify/input_file.hpp"
#include "tool/verify/needles.hpp"

namespace ringbench {
namespace {

// Generated fp8 keys and values have these deviations, which use much of its range. Their scales
// bring them back to about --input-std, and differ enough that one cannot stand in for the other.
constexpr double kFp8KeyDeviation = 16;
constexpr double kFp8ValueDeviation = 40;

// No scale is a power of two, and neighbouring heads have very different ones.
RowReader generated_scales(double usual) {
  return [usual](const RowId& row, std::span<float> scale) {
    const double spread = std::fmod(static_cast<double>(row.head + 1) * std::numbers::phi, 1);
    scale[0] = static_cast<float>(usual * (0.6 + 0.8 * spread));
  };
}

double deviation_of(const Job& job, TensorId tensor, Pattern pattern) {
  if (job.c.has_fp8_kv() && tensor == TensorId::k) return kFp8KeyDeviation;
  if (job.c.has_fp8_kv() && tensor == TensorId::v) return kFp8ValueDeviation;
  // A projection then keeps the size of what it projects.
  if (traits_of(tensor).role == TensorRole::weight)
    return 1 / std::sqrt(shape_of(job.c, tensor).dim);
  if (tensor == TensorId::q && pattern == Pattern::peaked) return 4 * job.checking.input_std;
  if (tensor == TensorId::q && pattern == Pattern::uniform) return 0;
  if (tensor == TensorId::dout) return job.c.dout_scale * job.checking.input_std;
  return job.checking.input_std;
}

// Makes the inputs that are not bell-shaped around zero. It is unset for the others.
RowReader formula_of(const Job& job, TensorId tensor) {
  const Case& c = job.c;
  if (traits_of(tensor).role == TensorRole::scale) {
    const bool of_keys = tensor == TensorId::k_scale || c.latent;
    return generated_scales(job.checking.input_std /
                            (of_keys ? kFp8KeyDeviation : kFp8ValueDeviation));
  }
  const auto noise = [key = random_key(c, name_of(tensor))](int64_t index) {
    return random_element(key, index, 1);
  };
  if (tensor == TensorId::alibi_slopes) return default_alibi_slopes(c.heads);
  if (tensor == TensorId::sinks) {
    // The sinks rise to the size of an LSE, so that they matter at any length.
    return [noise, step = std::log(c.seq_len) / c.heads](const RowId& row, std::span<float> value) {
      value[0] = static_cast<float>(step * (row.head + 1)) + noise(row.head);
    };
  }
  if (tensor == TensorId::norm_gain) {
    return [noise](const RowId&, std::span<float> values) {
      for (size_t d = 0; d < values.size(); ++d) values[d] = 1 + noise(d) / 8;
    };
  }
  return {};
}

InputTensor generated_input(const Job& job, const Port& port, Pattern pattern) {
  const Case& c = job.c;
  InputTensor input{.shape = port.view.shape,
                    .dtype = port.view.dtype,
                    .key = random_key(c, name_of(port.tensor)),
                    .deviation = static_cast<float>(deviation_of(job, port.tensor, pattern)),
                    .stored = formula_of(job, port.tensor)};
  // The port has only one rank's tokens and heads.
  if (is_per_query(port.tensor) || is_per_key(port.tensor)) input.shape = shape_of(c, port.tensor);
  return input;
}

void make_sparse(InputTensor& input, const std::vector<RowId>& kept) {
  std::map<RowId, std::vector<float>> patches;
  for (const RowId& row : kept) {
    input.read(row, patches.try_emplace(row, input.shape.dim).first->second);
  }
  input.patches = std::move(patches);
  input.deviation = 0;
}

// This is much of a long check's time, so each dtype has a loop of its own.
void round_row(DType dtype, std::span<float> values) {
  float* data = values.data();
  switch (dtype) {
    case DType::bf16:
#pragma omp simd
      for (size_t d = 0; d < values.size(); ++d) data[d] = round_to(DType::bf16, data[d]);
      break;
    case DType::fp16:
      for (float& value : values) value = round_to(DType::fp16, value);
      break;
    case DType::fp8:
      for (float& value : values) value = round_to(DType::fp8, value);
      break;
    case DType::fp32:
      break;
  }
}

}  // namespace

void InputTensor::read(const RowId& row, std::span<float> values) const {
  if (const auto patch = patches.find(row); patch != patches.end()) {
    std::ranges::copy(patch->second, values.begin());
  } else if (stored) {
    stored(row, values);
  } else {
    const uint64_t of_row = row_key(key, row.batch, row.token, row.head);
    const float size = deviation;  // A member would be read again after every store.
    for (size_t d = 0; d < values.size(); ++d) values[d] = random_element(of_row, d, size);
  }
  round_row(dtype, values);
}

std::vector<float> per_head_values(const Inputs& inputs, TensorId tensor) {
  std::vector<float> values;
  if (!inputs.contains(tensor)) return values;
  const InputTensor& input = inputs.at(tensor);
  for_each_row(input.shape,
               [&](const RowId& row) { input.read(row, {&values.emplace_back(), 1}); });
  return values;
}

Inputs inputs_of(const Job& job, const Plan& plan, const Sample& sample, Pattern pattern) {
  const Case& c = job.c;
  std::optional<InputFile> file;
  if (pattern == Pattern::file) file.emplace(job.checking.inputs, job.checking.ignore, c.layout);

  Inputs inputs;
  for (const Port& port : plan.ports(0).inputs) {
    InputTensor input = generated_input(job, port, pattern);
    if (file && traits_of(port.tensor).role == TensorRole::scale) {
      input.stored = file->scale_reader(port.tensor, c.latent);
    } else if (file && file->provides(port.tensor)) {
      input.stored = file->reader(port.tensor);
    }
    inputs.emplace(port.tensor, std::move(input));
  }
  if (pattern == Pattern::needle) plant_needles(c, plan, sample.edge_queries, inputs);
  if (c.backward && !sample.complete && !inputs.at(TensorId::dout).stored)
    make_sparse(inputs.at(TensorId::dout), sample.queries);
  return inputs;
}

Pattern timed_pattern(const Job& job) {
  return job.checking.inputs.empty() ? Pattern::random : Pattern::file;
}

Inputs timed_inputs_of(const Job& job, const Plan& plan) {
  return inputs_of(job, plan, {.complete = true}, timed_pattern(job));
}

// As many heads as the largest power of two take a geometric series. The other heads take every
// second slope of the series for twice as many.
double alibi_slope(int64_t head, int64_t heads) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  const double place = head < power ? head + 1 : head - power + 0.5;
  return std::exp2(-8 * place / static_cast<double>(power));
}

RowReader default_alibi_slopes(int64_t heads) {
  return [heads](const RowId& row, std::span<float> slope) {
    slope[0] = static_cast<float>(alibi_slope(row.head, heads));
  };
}

}  // namespace ringbench
