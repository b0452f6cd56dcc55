// These are the parameters of a profile that scripts/fit_profiles.py fits to measured times.
// tool/advise/attention/kernel_time.cpp has the kernels' formulas. A share is of the profile's
// memory bandwidth, and a launch is the profile's, so a profile that changes those figures changes
// the fitted times too.
//
// In a profile's JSON, attention.head_dims lists HeadDimFit, attention.paged_prefill is a
// PrefillFit, attention.paged_decode and .paged_decode_fp8 are each a DecodeFit, and a link's
// `curves` lists LinkCurve. The keys are the members' names, except that DecodeFit::head_dims is
// `by_head_dim`.
#pragma once

#include <cstdint>
#include <vector>

namespace ringbench {

// This is how the forward kernel for one head dim differs from the others.
struct HeadDimFit {
  int64_t head_dim = 0;
  double speed = 1;  // Its arithmetic is this many times as fast as at a head dim of 128.
  // A call lasts as long as one multiprocessor takes over this many of its longest rows.
  double tail_rows = 0;
};

// This describes a serving engine's prefill, which writes a paged cache and then reads it.
struct PrefillFit {
  double tflops = 0;  // This is the rate of arithmetic in a short burst, at a head dim of 128.
  double overhead_keys = 0;
  double launches = 1;
  double write_share = 1;
  double throttle = 0;  // A sustained load takes this share longer, at the power limit.
};

// This describes a serving engine's decode, for one format of its cache. The kernel splits each KV
// head's keys among multiprocessors, and then merges their results.
struct DecodeFit {
  struct HeadDim {
    int64_t head_dim = 0;
    double multiprocessor_share = 0;  // One multiprocessor reads at this share.
  };

  double launches = 1;
  double read_share = 1;  // All the multiprocessors together read at this share.
  double l2_mib = 0;      // A cache of up to this size stays in L2, if nothing else runs.

  double max_splits = 1;
  double splits_per_multiprocessor = 1;  // This limits the splits of all the heads together.
  double keys_per_split = 1;             // No split has fewer.
  double split_us = 0;                   // Each split but the first takes this long to merge.
  bool splits_only_groups = false;       // A KV head with one query head is never split.

  double halving_group = 1;  // So many query heads for a KV head halve a multiprocessor's rate.
  std::vector<HeadDim> head_dims;  // There is at least one, and they ascend.
};

// This gives the time of a collective among so many ranks of one node, from its bus bytes b:
// latency_us + b / gb_per_s + ramp_us * b / (b + ramp_bytes).
struct LinkCurve {
  int ranks = 0;
  double latency_us = 0;
  double gb_per_s = 0;
  double ramp_us = 0;  // NCCL's protocol for large messages takes this much longer to start.
  double ramp_bytes = 1;
};

}  // namespace ringbench
