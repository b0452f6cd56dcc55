// Each CPU kernel's rate beside the machine's peak, which is measured before each iteration. A case
// takes about 0.1 s, so that some iterations escape the disturbances of a shared host.
#include <benchmark/benchmark.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <list>
#include <memory>
#include <numeric>
#include <random>
#include <string>

#include "kernels/cpu/kernels.hpp"

namespace ringbench::cpu {
namespace {

// A context, and the memory of one benchmark.
class Bench {
 public:
  Bench(benchmark::State& state, const InstructionSet* set)
      : state_(state), context_{set, static_cast<int>(state.range(0))} {}

  template <class T>
  T* allocate(int64_t count) {
    constexpr int64_t kHugePage = 2 << 20;
    const int64_t bytes = round_up(count * sizeof(T) + 1, kHugePage);
    void* data = memory_.emplace_back(std::aligned_alloc(kHugePage, bytes), std::free).get();
    if (data == nullptr) throw std::bad_alloc();
    madvise(data, bytes, MADV_HUGEPAGE);
    return static_cast<T*>(memset(data, 0, bytes));
  }

  Generate generator(DType dtype, const Shape& shape) {
    auto* positions = allocate<int32_t>(shape.rows);
    auto* real_rows = allocate<int32_t>(shape.batch);
    std::iota(positions, positions + shape.rows, 0);
    std::fill_n(real_rows, shape.batch, shape.rows);
    char* data = allocate<char>(shape.elements() * size_of(dtype));
    return {{data, dtype, shape, dense_strides(shape)}, positions, real_rows, memory_.size()};
  }

  Tensor random(DType dtype, const Shape& shape) {
    const Generate generate = generator(dtype, shape);
    run(generate, context_);
    return generate.target;
  }

  void time_flops(const std::vector<Launch>& launches, DType dtype, double flops) {
    time(launches, "GFLOP/s", flops, [&] { return measure_flops(dtype, context_, 0); });
  }
  void time_reading(const Launch& launch, double bytes) {
    const double peak = measure_read_bandwidth(context_, 0.1);  // too slow to set up each time
    time({launch}, "GB/s", bytes, [&] { return peak; });
  }
  // The read bandwidth is no peak for a kernel that also writes.
  void time_writing(const Launch& launch, double bytes) {
    time({launch}, "GB/s", bytes, [] { return 0.0; });
  }

 private:
  void time(const std::vector<Launch>& launches, const char* unit, double work,
            const std::function<double()>& measure_peak) {
    int64_t bytes = 0;
    for (const Launch& launch : launches) bytes = std::max(bytes, scratch_bytes(launch, context_));
    context_.scratch = allocate<char>(bytes);
    double peak = 0;
    double seconds = std::numeric_limits<double>::infinity();
    for ([[maybe_unused]] const auto iteration : state_) {
      peak = std::max(peak, measure_peak());
      const auto start = std::chrono::steady_clock::now();
      for (const Launch& launch : launches) run(launch, context_);
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      seconds = std::min(seconds, elapsed.count());
    }
    state_.counters = {{"seconds", seconds}, {"rate", work / seconds}, {"peak", peak}};
    state_.SetLabel(unit);
  }

  benchmark::State& state_;
  Context context_;
  std::list<std::unique_ptr<void, void (*)(void*)>> memory_;
};

// Causal, unless it says otherwise.
struct Attention {
  DType dtype = DType::bf16;
  int32_t keys = 8192;
  int32_t queries = keys;
  int32_t heads = 2;
  int32_t kv_heads = heads;
  int64_t dim = 128;
  int32_t window = keys;
  bool causal = true;
  float sharpness = 1.0F;
  float softcap = 0.0F;
  int64_t page_size = 0;
  DType kv_dtype = dtype;
  int64_t value_dim = std::min(dim, kMaxValueDim);
  bool latent = false;

  Interval seen_by(int32_t query) const {
    const int32_t last = causal ? keys - queries + query + 1 : keys;
    return {std::max(last - window, 0), last};
  }

  Interval seeing(int32_t key) const {
    return causal ? Interval{key, std::min(key + window, keys)} : Interval{0, keys};
  }

  double flops() const {
    double pairs = 0;
    for (int32_t q = 0; q < queries; ++q) pairs += seen_by(q).last - seen_by(q).first;
    return pairs * heads * 2 * (dim + value_dim);
  }
};

Attend make_attend(Bench& bench, const Attention& a) {
  const Shape queries{1, a.queries, a.heads, a.dim};
  const Shape keys = a.page_size == 0 ? Shape{1, a.keys, a.kv_heads, a.dim}
                                      : Shape{a.keys / a.page_size, a.page_size, a.kv_heads, a.dim};
  auto* intervals = bench.allocate<Interval>(a.queries);
  for (int32_t q = 0; q < a.queries; ++q) intervals[q] = a.seen_by(q);
  auto* positions = bench.allocate<int32_t>(a.keys);
  std::iota(positions, positions + a.keys, 0);

  const auto as_values = [&](Shape shape) {
    shape.dim = a.value_dim;
    return shape;
  };
  Block block{bench.random(a.dtype, queries), bench.random(a.kv_dtype, keys), {}, intervals};
  block.v = a.latent ? Tensor{block.k.data, a.kv_dtype, as_values(keys), block.k.strides}
                     : bench.random(a.kv_dtype, as_values(keys));
  if (a.kv_dtype == DType::fp8) {
    auto* scales = bench.allocate<float>(a.kv_heads);
    std::fill_n(scales, a.kv_heads, 1.0F);
    block.k_scales = block.v_scales = scales;
  }
  block.scale = a.sharpness / std::sqrt(static_cast<float>(a.dim));
  block.heads.group = a.heads / a.kv_heads;
  block.modifiers = {
      .softcap = a.softcap, .query_positions = positions, .key_positions = positions};
  if (a.page_size != 0) {
    auto* table = bench.allocate<int32_t>(keys.batch);
    std::iota(table, table + keys.batch, 0);
    std::shuffle(table, table + keys.batch, std::mt19937());
    block.pages = {table, keys.batch};
  }
  return {.block = block,
          .result = {bench.random(a.dtype, as_values(queries)),
                     bench.allocate<float>(a.queries * a.heads)}};
}

void forward(Bench& bench, const Attention& a) {
  bench.time_flops({make_attend(bench, a)}, a.dtype, a.flops());
}

void naive(Bench& bench, const Attention& a) {
  bench.time_flops({AttendNaively{make_attend(bench, a)}}, a.dtype, a.flops());
}

void forward_and_backward(Bench& bench, const Attention& a) {
  const Attend attend = make_attend(bench, a);
  const Block& block = attend.block;
  auto* transposed = bench.allocate<Interval>(a.keys);
  for (int32_t key = 0; key < a.keys; ++key) transposed[key] = a.seeing(key);
  const RowDots delta{bench.allocate<float>(a.queries * a.heads), attend.result.out,
                      bench.random(a.dtype, attend.result.out.shape)};
  const auto gradient = [&](const Tensor& of) { return bench.random(DType::fp32, of.shape); };
  const AttendBackward backward{
      block,      transposed,        delta.right,       attend.result.lse,
      delta.dots, gradient(block.q), gradient(block.k), gradient(block.v)};
  bench.time_flops({attend, delta, backward}, a.dtype, 3.5 * a.flops());
}

void decode(Bench& bench, const Attention& a) {
  bench.time_reading(make_attend(bench, a),
                     2.0 * a.keys * a.kv_heads * a.dim * size_of(a.kv_dtype));
}

void project(Bench& bench, bool transposed) {
  constexpr Shape kTokens{1, 4096, 1, 2048};
  const Project launch{bench.random(DType::bf16, kTokens), bench.random(DType::bf16, kTokens),
                       bench.random(DType::bf16, {1, kTokens.dim, 1, kTokens.dim}), transposed};
  bench.time_flops({launch}, DType::bf16, 2.0 * kTokens.elements() * kTokens.dim);
}

constexpr Shape kLargeTensor{1, 65536, 8, 128};

void generate(Bench& bench, DType dtype) {
  bench.time_writing(bench.generator(dtype, kLargeTensor),
                     kLargeTensor.elements() * size_of(dtype));
}

void copy_from_fp32(Bench& bench, DType dtype) {
  bench.time_writing(
      Copy{bench.random(dtype, kLargeTensor), bench.random(DType::fp32, kLargeTensor)},
      kLargeTensor.elements() * (size_of(dtype) + size_of(DType::fp32)));
}

template <class Argument>
void add(const std::string& name, void (*body)(Bench&, Argument), std::decay_t<Argument> argument,
         const InstructionSet* set = instruction_sets().front()) {
  const auto timed = [=](benchmark::State& state) {
    Bench bench(state, set);
    body(bench, argument);
  };
  benchmark::RegisterBenchmark((name + "/" + std::string(name_of(*set))).c_str(), timed)
      ->ArgName("threads")
      ->Arg(1)
      ->Arg(2)
      ->Iterations(3);
}

bool add_all() {
  add("forward/bf16", forward, {});
  add("forward/fp16", forward, {.dtype = DType::fp16, .heads = 1});
  add("forward/fp32", forward, {.dtype = DType::fp32, .heads = 1});
  add("forward/unmasked", forward, {.heads = 1, .causal = false});
  add("forward/dim64", forward, {.dim = 64});
  add("forward/peaked", forward, {.sharpness = 30});
  add("forward/softcap", forward, {.softcap = 50});
  add("forward/16k", forward, {.keys = 16384, .heads = 1});
  add("forward/32k_window1k", forward, {.keys = 32768, .heads = 1, .window = 1024});
  add("forward/32k_window256", forward, {.keys = 32768, .heads = 1, .window = 256});
  add("forward/fp8", forward, {.heads = 1, .kv_dtype = DType::fp8});
  add("forward/dim512", forward, {.keys = 4096, .heads = 1, .dim = 512});
  const std::vector<const InstructionSet*> sets = instruction_sets();
  for (const InstructionSet* set : sets) {
    add("forward/2k_fp32", forward, {.dtype = DType::fp32, .keys = 2048}, set);
    add("forward/2k_bf16", forward, {.keys = 2048}, set);
  }
  add("naive/2k", naive, {.keys = 2048});
  add("both_passes/bf16", forward_and_backward, {.keys = 4096});
  add("both_passes/one_head", forward_and_backward, {.heads = 1});
  add("both_passes/dim512", forward_and_backward, {.keys = 2048, .heads = 1, .dim = 512});

  constexpr int32_t kCache = 128 << 10;
  for (const DType kv_dtype : {DType::bf16, DType::fp8}) {
    const std::string suffix = kv_dtype == DType::fp8 ? "_fp8" : "";
    const auto step = [&](int32_t heads, int32_t kv_heads, int64_t page_size = 0) {
      return Attention{.keys = kCache,
                       .queries = 1,
                       .heads = heads,
                       .kv_heads = kv_heads,
                       .page_size = page_size,
                       .kv_dtype = kv_dtype};
    };
    add("decode/grouped" + suffix, decode, step(32, 8));
    add("decode/paged" + suffix, decode, step(32, 8, 16));
    add("decode/ungrouped" + suffix, decode, step(8, 8));
    add("decode/one_kv_head" + suffix, decode, step(8, 1));
    // Arithmetic bounds these, so they are set beside that peak.
    for (const int32_t heads : {16, 128}) {
      add("latent_decode/" + std::to_string(heads) + "_heads" + suffix, forward,
          {.keys = kCache * 16 / heads,
           .queries = 1,
           .heads = heads,
           .kv_heads = 1,
           .dim = kMaxHeadDim,
           .kv_dtype = kv_dtype,
           .latent = true});
    }
  }

  add("project/forward", project, false);
  add("project/gradient", project, true);
  add("generate/bf16", generate, DType::bf16);
  add("copy/fp32_to_bf16", copy_from_fp32, DType::bf16);
  return true;
}

[[maybe_unused]] const bool kAdded = add_all();

}  // namespace
}  // namespace ringbench::cpu
