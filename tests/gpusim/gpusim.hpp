// What a test can ask the simulator, beyond the CUDA API. It compiles as C++17, so under nvcc too.
//
// To read the counters, call reset_counters(), launch, synchronise, and then call counters().
//
// The simulator's source is in these folders:
// - ptx/ finds a kernel in nvcc's fat binary, and decodes it at its first launch.
// - isa/ has a rule for each instruction. A scalar instruction takes one `define` line.
// - core/ runs grids and warps, with their barriers, shared memory and work in flight.
// - memory/ tracks allocations, their bounds, and the bytes that each operation touches.
// - runtime/, nccl/ and cublas/ stand in for the three libraries.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpusim {

// A bank conflict is one more pass over the 32 banks than the access's width needs.
struct ConflictSite {
  std::string instruction;  // its PTX line number and text
  int64_t executions = 0;   // by a warp
  int64_t conflicts = 0;
};

struct KernelCounters {
  std::string name;  // demangled
  int64_t blocks = 0;
  int64_t mma_flops = 0;         // wgmma's too
  int64_t async_copies = 0;      // cp.async that read global memory, by thread
  int64_t async_copy_bytes = 0;  // that they read
  int64_t bank_conflicts = 0;
  int64_t main_loop_conflicts = 0;  // those met between a warp's first mma and its last
  std::vector<ConflictSite> sites;  // the instructions that had any
};

// Starts counting afresh. Synchronise first: a launch is counted when it finishes.
void reset_counters();

// An entry per launch since reset_counters(), in the order in which they finished.
std::vector<KernelCounters> counters();

// The most recent line that a checker wrote on stderr.
std::string last_report();

// Decodes every kernel in the program, launched or not, and lists what is not modelled.
std::vector<std::string> unmodelled_forms();

}  // namespace gpusim
