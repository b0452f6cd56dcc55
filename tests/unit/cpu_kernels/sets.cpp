#include "tests/unit/cpu_kernels/sets.hpp"

#include <algorithm>
#include <stdexcept>

namespace ringbench::cpu {

std::vector<const InstructionSet*> sets_under_test() {
  std::vector<const InstructionSet*> sets = instruction_sets();
  if (sets.size() > 1) sets.push_back(&kEmulatedPairs);
  return sets;
}

std::string test_name(const InstructionSet& set) {
  std::string name(name_of(set));
  std::ranges::replace(name, '-', '_');
  return name;
}

void run_with_scratch(const Launch& launch, Context context) {
  constexpr int64_t kGuard = 1024;
  const int64_t floats = ceil_div(scratch_bytes(launch, context), sizeof(float));
  test::Trial memory(0);
  float* scratch = memory.blank_floats(floats + kGuard);
  context.scratch = scratch;
  run(launch, context);
  if (!std::all_of(scratch + floats, scratch + floats + kGuard,
                   [](float x) { return bits_as<int32_t>(x) == -1; })) {
    throw std::logic_error("a kernel wrote past its scratch");
  }
}

test::Runner runner(const InstructionSet& set, int threads) {
  return [&set, threads](const Launch& launch, const std::vector<test::Buffer>& buffers) {
    test::Trial memory(0);
    std::vector<void*> twins;
    twins.reserve(buffers.size());
    for (const auto& [data, bytes] : buffers) {
      twins.push_back(memory.array(std::vector<char>(data.get(), data.get() + bytes)));
    }
    run_with_scratch(test::relocate(launch, buffers, twins), {&set, threads});
    for (size_t i = 0; i < buffers.size(); ++i) {
      memcpy(buffers[i].data.get(), twins[i], buffers[i].bytes);
    }
  };
}

}  // namespace ringbench::cpu
