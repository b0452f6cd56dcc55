// A job is a case together with the way to check it. A run also says where its jobs are placed and
// how they are timed.
#pragma once

#include <algorithm>

#include "tool/problem/case.hpp"

namespace ringbench {

// The ways of making inputs, and of judging results (docs/validation.md).
enum class Pattern { random, peaked, needle, uniform, file };
enum class Verdict { strict, allclose };

// A looseness of other kernels, which `check --allow` accepts (docs/check.md).
enum class Allowance { sums_in_16_bits, scores_in_16_bits, scores_in_8_bits, dirty_padding };

struct Checking {
  std::vector<Pattern> patterns = {Pattern::random};
  double input_std = 1;             // The standard deviation of generated inputs.
  std::string inputs;               // The path of the tensors, for Pattern::file.
  std::vector<std::string> ignore;  // Tensors whose names match these are left out of that file.

  // These replace the dtype's own tolerances for allclose.
  std::optional<double> atol;
  std::optional<double> rtol;
  Verdict verdict = Verdict::strict;
  std::vector<Allowance> allowed;

  // If the reference would take one core longer than this, only a sample of the rows is checked.
  double reference_seconds = 1;
  bool all_rows = false;  // Every row is compared, however long that takes.

  // The name of a fault to plant in the ranks' plan. The comparison never reads it.
  std::string fault;

  bool only_checked_rows = false;  // Rows that are not checked see no keys, which saves time.
  bool keys_in_thirds = false;     // A rank merges three calls, as it would in a ring of three.

  bool allows(Allowance allowance) const { return std::ranges::count(allowed, allowance) > 0; }
};

struct Job {
  Case c;
  Checking checking;
  bool added = false;  // The user did not ask for it. It is a baseline for the jobs that they did.
};

enum class DeviceKind { cpu, cuda };
enum class TransportKind { shm, nccl, mpi, gloo };  // Only a user's function runs over gloo.

// Says where and how one group of workers runs.
struct Placement {
  DeviceKind device = DeviceKind::cpu;
  TransportKind transport = TransportKind::shm;
  std::string kernel;           // The kernel of the forward pass.
  std::string backward_kernel;  // It is empty if there is no backward pass.
  int threads = 1;              // The threads of each CPU rank.
  bool oversubscribed = false;  // Ranks share cores or GPUs, so their times say little.
  int hosts = 1;
  bool rehearsed = false;  // One device computes for each rank in turn, and nothing is sent.
};

struct TimingOptions {
  int64_t samples = 0;     // With 0, sampling goes on until the median is steady.
  double max_seconds = 3;  // The longest that one case is sampled.
  bool breakdown = false;
  bool trace = false;
  bool rehearse = false;
};

}  // namespace ringbench
