#include "kernels/cpu/kernels.hpp"

#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/instruction_set.hpp"

namespace ringbench::cpu {

const std::array<float, 256> kFp8Values = [] {
  std::array<float, 256> values{};
  for (size_t code = 0; code < values.size(); ++code) values[code] = from_e4m3(code);
  return values;
}();

std::vector<const InstructionSet*> instruction_sets() {
  std::vector<const InstructionSet*> sets;
#if defined(__x86_64__)
  // These also ask whether the operating system saves the registers. Every processor with AVX2 and
  // FMA has F16C, which not every compiler can ask about.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  if (avx512) sets.push_back(&kAvx512);
  if (avx512 && __builtin_cpu_supports("avx512bf16")) {
    // The bf16 dot instruction has twice the rate of fp32's multiply-add on AMD's cores, and half
    // of it on Intel's (90 against 179 GFLOP/s on one core of Emerald Rapids).
    sets.insert(__builtin_cpu_is("intel") ? sets.end() : sets.begin(), &kAvx512Bf16);
  }
  if (avx2) sets.push_back(&kAvx2);
#elif defined(__aarch64__)
  sets.push_back(&kNeon);
#endif
  sets.push_back(&kPortable);
  return sets;
}

std::vector<std::string_view> instruction_set_names() {
  return {"avx512-bf16", "avx512", "avx2", "neon", "portable"};
}

std::string_view name_of(const InstructionSet& set) { return set.name; }

int64_t scratch_bytes(const Launch& launch, const Context& context) {
  const auto bytes = [&](const auto& kernel) -> int64_t {
    if constexpr (requires { scratch_for(kernel, context); }) return scratch_for(kernel, context);
    return 0;
  };
  return std::visit(bytes, launch);
}

void run(const Launch& launch, const Context& context) {
  std::visit([&](const auto& kernel) { execute(kernel, context); }, launch);
}

}  // namespace ringbench::cpu
