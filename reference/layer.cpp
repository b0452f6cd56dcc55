#include "reference/layer.hpp"

#include "reference/vectors.hpp"

namespace ringbench::reference {
namespace {

void store(const Layer& layer, Vector& values) {
  for (double& value : values) value = layer.store(value);
}

double inverse_rms(const Layer& layer, const Vector& x) {
  return 1 / std::sqrt(dot(x, x) / static_cast<double>(x.size()) + layer.epsilon);
}

// Turns the q and k heads among `values`, which begin at element `first` of the token.
void rotate(const Layer& layer, Vector& values, int64_t first, int64_t position) {
  if (layer.rotary_base == 0) return;
  const int64_t half = layer.head_dim / 2;
  const int64_t end = std::min((layer.heads + layer.kv_heads) * layer.head_dim - first,
                               static_cast<int64_t>(values.size()));
  for (int64_t i = 0; i < half; ++i) {
    const double angle = static_cast<double>(position) /
                         std::pow(layer.rotary_base, 2.0 * i / static_cast<double>(layer.head_dim));
    const double cos = std::cos(angle);
    const double sin = std::sin(angle);
    for (int64_t at = i; at < end; at += layer.head_dim) {
      const double low = values[at];
      const double high = values[at + half];
      values[at] = low * cos - high * sin;
      values[at + half] = high * cos + low * sin;
    }
  }
  store(layer, values);
}

// Heads side by side. Each head's magnitudes are spread evenly over its elements.
struct Joined {
  Vector value, terms, exposure;

  explicit Joined(std::span<const Sum> heads) {
    for (const Sum& head : heads) {
      const size_t size = head.value.size();
      const double share = 1 / std::sqrt(static_cast<double>(size));
      value.insert(value.end(), head.value.begin(), head.value.end());
      terms.insert(terms.end(), size, share * norm(Vector{head.terms, norm(head.value)}));
      exposure.insert(exposure.end(), size, share * head.exposure + 1);  // 1: its own storing
    }
  }
};

}  // namespace

Vector project_token(const Layer& layer, const Vector& x, int64_t position, int64_t first,
                     int64_t last) {
  const double scale = inverse_rms(layer, x);
  Vector normed(x.size());
  for (size_t i = 0; i < x.size(); ++i) normed[i] = layer.store(layer.gain[i] * x[i] * scale);
  Vector values;
  for (int64_t i = first; i < last; ++i) values.push_back(layer.store(dot(layer.w_qkv[i], normed)));
  rotate(layer, values, first, position);
  return values;
}

Sum project_output(const Layer& layer, std::span<const Sum> heads) {
  Joined out(heads);
  store(layer, out.value);
  Sum y;
  for (const Vector& weights : layer.w_out) {
    y.value.push_back(dot(weights, out.value));
    for (size_t i = 0; i < weights.size(); ++i) {
      y.terms += square(weights[i] * out.terms[i]);
      y.exposure += square(weights[i] * out.exposure[i]);
    }
  }
  return {y.value, std::sqrt(y.terms), std::sqrt(y.exposure)};
}

Vector project_output_backward(const Layer& layer, const Vector& dy) {
  Vector dout(layer.w_out.front().size());
  for (size_t i = 0; i < dy.size(); ++i) add(dout, dy[i], layer.w_out[i]);
  store(layer, dout);
  return dout;
}

Sum project_token_backward(const Layer& layer, const Vector& x, int64_t position,
                           std::span<const Sum> heads) {
  Joined dqkv(heads);
  store(layer, dqkv.value);
  rotate(layer, dqkv.value, 0, -position);
  Vector dnormed(x.size());
  double terms = 0;
  double exposure = 0;
  for (size_t i = 0; i < dqkv.value.size(); ++i) {
    const Vector& weights = layer.w_qkv[i];
    add(dnormed, dqkv.value[i], weights);
    double gain = 0;
    for (size_t d = 0; d < x.size(); ++d) gain += square(weights[d] * layer.gain[d]);
    terms += gain * square(dqkv.terms[i]);
    exposure += gain * square(dqkv.exposure[i]);
  }

  const double scale = inverse_rms(layer, x);
  Vector dx(x.size());
  for (size_t d = 0; d < x.size(); ++d) dx[d] = scale * layer.gain[d] * layer.store(dnormed[d]);
  add(dx, -dot(dx, x) * square(scale) / static_cast<double>(x.size()), x);
  return {dx, scale * std::sqrt(terms), scale * (std::sqrt(exposure) + norm(layer.gain))};
}

}  // namespace ringbench::reference
