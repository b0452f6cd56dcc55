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
};

// One thing that `doctor` examined.
struct Finding {
  std::string name;
  bool ok = false;
  std::string detail;
};

struct Diagnosis {
  bool ready = false;
  std::vector<Finding> conditions;  // for ring attention on GPUs
  std::vector<Finding> trials;      // what was run
};

struct Report {
  std::string command;
  bool complete = false;
  Context context;
  std::vector<Result> results;
  std::vector<Recommendation> recommendations;
  std::optional<Diagnosis> doctor;
};

}  // namespace ringbench
