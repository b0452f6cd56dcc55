// A hardware profile: what `doctor` measured or others published, and what software it describes.
#pragma once

#include "tool/problem/report.hpp"

namespace ringbench {

struct Hardware {
  Profile profile;  // its links are those within a node of profile.ranks GPUs
  std::optional<Network> network;
  // Ringbench's kernels merge in their epilogue. A framework calls a library's kernel, and merges
  // in passes of its own.
  bool framework_stack = false;
  std::vector<std::string> device_names;  // parts of the names that drivers report
  std::string assumed;                    // what in it no measurement supports
  bool ring_rate_assumed = false;         // it is all-reduce's, which a send may not reach
  bool node_links_assumed = false;        // they were measured across nodes, not within one
  std::vector<std::string> warnings;      // those of the run that measured it
};

// The network's rate for each rank, from an all-to-all among `ranks`, of which `node_ranks` share a
// node. It takes as long as the part that leaves the node.
inline double card_gb_per_s(const Profile::Link& all_to_all, int ranks, int node_ranks) {
  return all_to_all.gb_per_s * (ranks - node_ranks) / (ranks - 1);
}

}  // namespace ringbench
