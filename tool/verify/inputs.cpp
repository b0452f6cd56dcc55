#include "tool/verify/inputs.hpp"

#include <bit>
#include <cmath>

#include "kernels/random.hpp"
#include "tool/plan/seeds.hpp"
#include "tool/verify/needles.hpp"

namespace ringbench {
namespace {

double deviation_of(const Job& job, const Port& port, Pattern pattern) {
  if (port.tensor == TensorId::w_qkv || port.tensor == TensorId::w_out)
    return 1 / std::sqrt(port.view.shape.dim);
  if (port.tensor == TensorId::q && pattern == Pattern::peaked) return 4 * job.checking.input_std;
  if (port.tensor == TensorId::q && pattern == Pattern::uniform) return 0;
  return job.checking.input_std;
}

// The inputs that are not bell-shaped around zero.
RowReader formula_of(const Case& c, TensorId tensor) {
  const auto noise = [key = random_key(c, name_of(tensor))](int64_t index) {
    return random_element(key, index, 1);
  };
  if (tensor == TensorId::alibi_slopes) {
    return [heads = c.heads](const RowId& row, std::span<float> value) {
      value[0] = static_cast<float>(alibi_slope(row.head, heads));
    };
  }
  if (tensor == TensorId::sinks) {  // up to the size of an LSE, so that they matter at any length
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

int64_t total_rows(const Case& c, const Port& port) {
  if (is_per_query(port.tensor) || is_per_key(port.tensor)) return shape_of(c, port.tensor).rows;
  return port.view.shape.rows;
}

void make_sparse(Source& source, const std::vector<RowId>& kept) {
  std::map<RowId, std::vector<float>> patches;
  for (const RowId& row : kept) {
    source.read(row, patches.try_emplace(row, source.shape.dim).first->second);
  }
  source.patches = std::move(patches);
  source.deviation = 0;
}

}  // namespace

void Source::read(const RowId& row, std::span<float> values) const {
  if (const auto patch = patches.find(row); patch != patches.end()) {
    std::ranges::copy(patch->second, values.begin());
  } else if (stored) {
    stored(row, values);
  } else {
    const uint64_t of_row = row_key(key, row.batch, row.token, row.head);
    const float size = deviation;  // a member would be read again after every store
    for (size_t d = 0; d < values.size(); ++d) values[d] = random_element(of_row, d, size);
  }
  if (dtype != DType::bf16) {
    for (float& value : values) value = round_to(dtype, value);
    return;
  }
  // The usual dtype, in a loop that vectorises: this is much of a long check's time.
  float* data = values.data();
#pragma omp simd
  for (size_t d = 0; d < values.size(); ++d) data[d] = round_to(DType::bf16, data[d]);
}

Inputs inputs_of(const Job& job, const Plan& plan, const Sample& sample, Pattern pattern) {
  const Case& c = job.c;
  std::optional<InputFile> file;
  if (pattern == Pattern::file) file.emplace(job.checking.inputs, c.layout);

  Inputs inputs;
  for (const Port& port : plan.ports(0).inputs) {
    Source source{port.view.shape, port.view.dtype, random_key(c, name_of(port.tensor)),
                  static_cast<float>(deviation_of(job, port, pattern)), formula_of(c, port.tensor)};
    source.shape.rows = total_rows(c, port);
    const bool required =
        port.tensor == TensorId::k || port.tensor == TensorId::v;  // perhaps as pages
    if (file && (required || file->has(port.tensor))) source.stored = file->reader(port.tensor);
    inputs.emplace(port.tensor, std::move(source));
  }
  if (pattern == Pattern::needle)
    plant_needles(c, plan, sample.landmarks, inputs.at(TensorId::q), inputs.at(TensorId::k));
  if (c.backward && !sample.complete && !inputs.at(TensorId::dout).stored) {
    make_sparse(inputs.at(TensorId::dout), sample.queries);
  }
  return inputs;
}

Pattern timed_pattern(const Job& job) {
  return job.checking.inputs.empty() ? Pattern::random : Pattern::file;
}

Inputs timed_inputs_of(const Job& job, const Plan& plan) {
  return inputs_of(job, plan, {.complete = true}, timed_pattern(job));
}

// A geometric series for the largest power of two; the other heads take every second slope of the
// series for twice as many.
double alibi_slope(int64_t head, int64_t heads) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  const double place = head < power ? head + 1 : head - power + 0.5;
  return std::exp2(-8 * place / static_cast<double>(power));
}

}  // namespace ringbench
