// Everything that a command found, and where: what the result JSON holds.
#pragma once

#include <map>

#include "tool/problem/result.hpp"

namespace ringbench {

struct Gpu {
  int index = 0;  // among the visible ones
  std::string name;
  std::string uuid;
  int capability = 0;  // 90 is sm_90
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  int64_t free_memory_bytes = 0;  // before the run; it is not saved with the results
};

struct Context {
  std::string version;
  std::vector<std::string> argv;
  std::string date;  // ISO 8601, UTC
  std::string cpu;
  int cores = 0;
  std::vector<Gpu> devices;
  std::map<std::string, std::string> libraries;
  std::map<std::string, std::string> environment;  // a fixed list of variables that affect speed
  std::vector<std::string> warnings;               // why every timing of the run may mislead
};

// One thing that `doctor` examined.
struct Finding {
  std::string name;
  bool ok = false;
  std::string detail;
};

struct Readiness {
  bool ready = false;
  std::vector<Finding> conditions;  // for ring attention on GPUs
  std::vector<Finding> trials;      // what was run
};

enum class Exchange { ring, all_gather, all_to_all, all_reduce };

// The link between hosts.
struct Network {
  double hop_us = 0;
  double gb_per_s = 0;  // of one card, one way; each GPU has its own
};

// What `doctor` measured: a description of the hardware, for one rank.
struct Profile {
  struct Rate {
    double value = 0;
    int64_t seq_len = 0;  // at which it was measured
    // Each row of a block costs as much as this many more keys, so short blocks run slower.
    double overhead_keys = 0;
  };
  struct Link {
    Exchange exchange = Exchange::ring;
    double latency_us = 0;
    double gb_per_s = 0;  // that each rank sends
    int64_t message_bytes = 0;
  };

  std::string name;
  Placement placement;
  int ranks = 1;
  int64_t memory_bytes = 0;
  Rate forward_tflops, training_tflops, decode_gb_per_s;  // bf16, causal, head dim 128
  std::vector<Link> links;

  double launch_us = 0;        // of the smallest step
  double decode_tflops = 0;    // of the decode kernel's arithmetic
  double memory_gb_per_s = 0;  // that one rank reaches
  double shared_gb_per_s = 0;  // that a host's ranks reach together, if they share memory

  // How many ranks `links` were measured among. With a `network`, they are those of one host.
  int link_ranks = 1;
  std::optional<Network> network;
};

struct Report {
  std::string command;
  bool complete = false;
  Context context;
  std::vector<Result> results;
  std::vector<Recommendation> recommendations;
  std::optional<Readiness> doctor;
  std::optional<Profile> profile;
};

}  // namespace ringbench
