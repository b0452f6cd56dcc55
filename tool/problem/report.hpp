// A report is everything that a command found, and the machine that it ran on. The result JSON
// holds one.
#pragma once

#include <map>

#include "tool/problem/result.hpp"

namespace ringbench {

struct Gpu {
  int index = 0;  // Its place among the visible GPUs.
  std::string name;
  std::string uuid;
  int capability = 0;  // 90 is sm_90.
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  int64_t free_memory_bytes = 0;  // It is read before the run, and is not saved with the results.
};

struct Context {
  std::string version;
  std::vector<std::string> argv;
  std::string date;  // It is in UTC, in the form of ISO 8601.
  std::string cpu;
  int cores = 0;
  std::vector<Gpu> devices;
  std::map<std::string, std::string> libraries;
  std::map<std::string, std::string> environment;  // A fixed list of variables that affect speed.
  std::vector<std::string> warnings;               // Why every timing of the run may mislead.
};

// One thing that `doctor` examined.
struct Finding {
  std::string name;
  bool ok = false;
  std::string detail;
};

// How fast one rank computes the forward pass of the profile's case.
struct RankSpeed {
  std::string host;
  std::string device;     // As PyTorch writes it: "cpu" or "cuda:3".
  std::string uuid;       // The GPU's. A launcher may show every rank its own GPU as cuda:0.
  std::vector<int> cpus;  // Those that a CPU rank is pinned to.
  double tflops = 0;
  bool throttled = false;  // The device slowed its clock meanwhile.
};

// How fast one rank sends to another.
struct PairSpeed {
  int from = 0;
  int to = 0;
  double gb_per_s = 0;
  double latency_us = 0;  // Half of a round trip, so it is the same both ways.
  int64_t message_bytes = 0;
};

struct Speeds {
  std::vector<RankSpeed> ranks;
  std::vector<PairSpeed> pairs;  // Each names two different members of `ranks`.

  bool crosses_hosts(const PairSpeed& pair) const {
    return ranks[pair.from].host != ranks[pair.to].host;
  }
};

// What `doctor --expect` found. Each list holds sentences.
struct ExpectVerdict {
  std::string profile;  // The name or path that the user gave.
  std::vector<std::string> shortfalls;
  std::vector<std::string> not_compared;
  std::vector<std::string> notes;

  bool met() const { return shortfalls.empty() && not_compared.empty(); }
};

struct Readiness {
  bool ready = false;               // It says that ring attention runs, at whatever speed.
  std::vector<Finding> conditions;  // What ring attention on GPUs needs.
  std::vector<Finding> trials;      // What was run.
  Speeds speeds;
  std::vector<std::string> outliers;  // A sentence for each part that is well below its peers.
  std::optional<ExpectVerdict> expect;
};

enum class Exchange { ring, all_gather, all_to_all, all_reduce };

// The link between hosts.
struct Network {
  double hop_us = 0;
  double gb_per_s = 0;  // One network card's rate, one way. Each GPU has its own card.
};

// What `doctor` measured: a description of the hardware, for one rank.
struct Profile {
  struct Rate {
    double value = 0;
    int64_t seq_len = 0;  // The length at which it was measured.
    // Each row of a block costs as much as this many more keys, so short blocks run slower.
    double overhead_keys = 0;
  };
  struct Link {
    Exchange exchange = Exchange::ring;
    double latency_us = 0;
    double gb_per_s = 0;  // The rate at which each rank sends.
    int64_t message_bytes = 0;
  };

  std::string name;
  Placement placement;
  int ranks = 1;
  int64_t memory_bytes = 0;
  // These are measured in bf16, with a causal mask and a head dim of 128.
  Rate forward_tflops, training_tflops, decode_gb_per_s;
  std::vector<Link> links;

  double launch_us = 0;        // The time of the smallest step.
  double decode_tflops = 0;    // The rate of the decode kernel's arithmetic.
  double memory_gb_per_s = 0;  // The memory bandwidth that one rank reaches.
  double shared_gb_per_s = 0;  // What a host's ranks reach together, if they share memory.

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
