// What a case gets where no flag says otherwise, as far as that depends on the command and the
// machine.
#pragma once

#include "tool/problem/case_fields.hpp"
#include "tool/problem/job.hpp"

namespace ringbench {

struct Defaults {
  bool baseline = false;  // `naive` is among the algorithms.
  std::vector<int64_t> ranks;
  std::vector<int64_t> seq_lens;
  std::vector<Pattern> patterns;
  double reference_seconds = 1;
  int64_t head_dim = kDefaultHeadDim;
  bool self_test = false;      // Each case is replaced by those that show the planted faults.
  bool with_one_rank = false;  // A list of several rank counts also gets the count 1.
  bool single = false;         // A default list shrinks to its first value.

  // These apply with --impl.
  std::vector<int64_t> impl_seq_lens;  // They replace `seq_lens`.
  bool algorithms_beside_impl = false;
  int64_t most_impl_processes = kMaxRanks;  // No default rank count needs more than these.
};

// `units` is the number of GPUs, or of cores.
Defaults validate_defaults(DeviceKind device, int units);
Defaults self_test_defaults(DeviceKind device, int units);
Defaults sweep_defaults(DeviceKind device, int units);

template <class T>
std::vector<T> first_if_single(std::vector<T> list, const Defaults& defaults) {
  if (defaults.single) list.resize(1);
  return list;
}

}  // namespace ringbench
