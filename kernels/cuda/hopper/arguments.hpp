// The kernels for sm_90a, and what they are launched with.
#pragma once

#include <cuda.h>

#include "kernels/cuda/hopper/tasks.hpp"

namespace ringbench::cuda {

// One TMA load moves this many rows and columns of a head, unless its tile has fewer rows.
constexpr int kBoxRows = 128;
constexpr int kBoxColumns = 64;

// One TMA addition to a gradient moves this many rows and columns of fp32.
constexpr int kGradientBoxRows = 16;
constexpr int kGradientBoxColumns = 32;

constexpr int kConsumerWarps = 8;

// A task list, and how far the blocks have come in it.
struct TaskQueue {
  TaskList list;
  uint32_t* entries_taken;      // starts at 0
  volatile uint32_t* progress;  // see Context::progress
};

// Where the parts of a forward task leave their results, for the one that ends last to merge.
struct PartResults {
  // For each of a warp's lanes, its elements of 16 rows of output, and their LSE.
  static constexpr int vectors_of_a_warp(int dim) { return 32 * (dim / 8 + 1); }

  float4* vectors;     // [cut tasks, TaskList::parts, consumer warps, vectors_of_a_warp]
  uint32_t* finished;  // [cut tasks, consumer warps]; starts at 0
};

// The axes of every tensor map are, from the innermost: dim, rows, heads, batch.
struct HopperForwardArguments {
  CUtensorMap q;
  CUtensorMap k;
  CUtensorMap v;
  Attend attend;
  TaskQueue tasks;  // tiles of queries
  PartResults parts;
};

struct HopperBackwardArguments {
  CUtensorMap q;
  CUtensorMap k;
  CUtensorMap v;
  CUtensorMap dout;
  CUtensorMap dq;
  CUtensorMap dk;
  CUtensorMap dv;
  AttendBackward backward;
  TaskQueue tasks;               // tiles of keys
  const Magnitudes* magnitudes;  // fp16 only
};

extern const Variant<HopperForwardArguments> kHopperForward64, kHopperForward128;
extern const Variant<HopperBackwardArguments> kHopperBackward64, kHopperBackward128;

}  // namespace ringbench::cuda
