// Calls the layer and tree decode on two ranks, which are threads here, and prints rank 0's
// results.
#include <cstdio>
#include <future>

#include "tool/problem/errors.hpp"
#include "tool/run/ring_attention.hpp"
#include "tool/run/tree_attn_decode.hpp"
#include "tool/transport/shm_transport.hpp"

namespace {

using namespace ringbench;
using Floats = std::vector<float>;

// Tokens of width 1, which the norm turns into their signs. With zero for q and k, each output is
// the mean of the signs so far.
Floats run_layer(const Rank& rank) {
  const Floats gain = {1}, qkv = {0, 0, 1}, projection = {1}, tokens = {3, 5, -2, 7};
  RingAttention layer(
      {.dim = 1, .dim_head = 1, .heads = 1, .causal = true, .striped = true, .dtype = DType::fp32},
      {gain.data(), qkv.data(), projection.data()}, rank);
  Floats out(tokens.size());
  layer.forward(tokens.data(), out.data(), 1, std::ssize(tokens));
  return out;
}

Tensor column(Floats& values) {
  const Shape shape{1, std::ssize(values), 1, 1};
  return {values.data(), DType::fp32, shape, dense_strides(shape)};
}

// A query of zero weighs all ranks' values alike.
float run_decode(const Rank& rank) {
  Floats v = rank.index == 0 ? Floats{2} : Floats{4, 6, 8};
  Floats q = {0}, k(v.size(), 1), out = {0};
  tree_attn_decode(rank, column(q), column(k), column(v), column(out));
  return out[0];
}

void run_rank(const SharedRegion& region, int index) {
  const Watch watch{region.board(), index};
  const auto device = make_cpu_device("auto", 1, watch);
  const auto transport = make_shm_transport(region, *device, watch);
  const Rank rank{index, region.ranks(), *device, *transport};
  const Floats out = run_layer(rank);
  const float decoded = run_decode(rank);
  if (index > 0) return;
  std::printf("layer %.3f %.3f %.3f %.3f\ndecode %.3f\n", out[0], out[1], out[2], out[3], decoded);
  try {
    make_cpu_device("abacus", 1, watch);
  } catch (const Error& error) {
    std::printf("refused with %d\n", static_cast<int>(error.code()));
  }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): it should end the test
  const SharedRegion region(2);
  std::future<void> other = std::async(std::launch::async, [&] { run_rank(region, 1); });
  run_rank(region, 0);
  other.get();
}
