// The CPU kernels' front door.
#pragma once

#include <atomic>
#include <string_view>
#include <vector>

#include "kernels/launch.hpp"

namespace ringbench::cpu {

// One build of the kernels, for one instruction set.
struct InstructionSet;

// Those that this machine can run, fastest first. Never empty.
std::vector<const InstructionSet*> instruction_sets();

// The names of all, for any machine: avx512-bf16, avx512, avx2, neon, portable.
std::vector<std::string_view> instruction_set_names();

std::string_view name_of(const InstructionSet& set);

struct Context {
  const InstructionSet* set = nullptr;
  int threads = 1;
  void* scratch = nullptr;                    // scratch_bytes of any content, aligned to 64
  std::atomic<uint64_t>* progress = nullptr;  // if set, advanced many times a second while working
};

// Depends on shapes, strides, dtypes, which pointers are set and whether a block is latent, never
// on what the pointers point to.
int64_t scratch_bytes(const Launch& launch, const Context& context);

// Returns when the work is done. Allocates nothing.
void run(const Launch& launch, const Context& context);

// This machine's limits, each measured for about `seconds` on `context.threads` threads.
// FLOP/s of the multiply-add instruction that attention in `dtype` uses with `context.set`:
double measure_flops(DType dtype, const Context& context, double seconds);
// Bytes/s read from a buffer far larger than the caches:
double measure_read_bandwidth(const Context& context, double seconds);

}  // namespace ringbench::cpu
