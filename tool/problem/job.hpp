// A job is a case and how to check it. Settings say where a run's jobs go and how they are timed.
#pragma once

#include "tool/problem/case.hpp"

namespace ringbench {

enum class Pattern { random, peaked, needle, uniform, file };
enum class Verdict { strict, allclose };

struct Checking {
  std::vector<Pattern> patterns = {Pattern::random};
  double input_std = 1;
  std::string inputs;  // a tensor file, for Pattern::file
  std::optional<double> atol;
  std::optional<double> rtol;
  Verdict verdict = Verdict::strict;
  double reference_seconds = 1;    // nominal work for one core; beyond it, rows are sampled
  std::string fault;               // planted in the ranks' plan; the comparison never reads it
  bool only_checked_rows = false;  // the other rows' intervals are emptied, to save time
  bool keys_in_thirds = false;     // a rank merges three calls, as it would in a ring of three
};

struct Job {
  Case c;
  Checking checking;
};

enum class DeviceKind { cpu, cuda };
enum class TransportKind { shm, nccl, mpi };

// Where one group of workers runs.
struct Placement {
  DeviceKind device = DeviceKind::cpu;
  TransportKind transport = TransportKind::shm;
  std::string kernel;           // of the forward pass
  std::string backward_kernel;  // empty without a backward pass
  int threads = 1;              // per CPU rank
  bool oversubscribed = false;  // ranks share cores or GPUs, so times say little
  int hosts = 1;
  bool rehearsed = false;  // one device takes the ranks' turns, and nothing is transferred
};

struct TimingOptions {
  int64_t samples = 0;  // 0: until the median is steady
  double max_seconds = 3;
  bool breakdown = false;
  bool trace = false;
  bool rehearse = false;
};

}  // namespace ringbench
