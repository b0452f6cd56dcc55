// The channels that NCCL 2.28 uses for a group, each of which is a block of its kernel. The GPUs of
// a host are taken to be H100s on an NVSwitch, each with one network card.
#pragma once

#include <algorithm>
#include <bit>
#include <set>

#include "tests/gpusim/nccl/group.hpp"
#include "tests/gpusim/nccl/settings.hpp"

namespace gpusim::nccl {

struct Topology {
  int rank = 0;
  std::vector<size_t> hosts;  // by rank; equal for the ranks of one host
  int channels = 0;

  int ranks() const { return static_cast<int>(hosts.size()); }
  bool one_host() const { return std::ranges::count(hosts, hosts[0]) == ranks(); }
  int p2p_channels() const { return static_cast<int>(std::bit_ceil<unsigned>(channels)); }
};

inline Topology topology_of(const Mesh& mesh, const Settings& settings) {
  return {mesh.rank(), mesh.hosts(), settings.channels};
}

// Every peer gets as many as the slowest: two for each of 18 NVLinks, or two for the network.
inline int channels_per_peer(const Topology& topology) {
  return std::min(topology.one_host() ? 64 : 2, topology.p2p_channels());
}

inline int parts_of(size_t bytes, const Topology& topology) {
  const size_t smallest = 64 << 10;
  const size_t largest = topology.one_host() ? 16 << 20 : 128 << 10;
  const size_t most = channels_per_peer(topology);
  size_t parts = most;
  while (parts > 1 && parts * topology.ranks() > static_cast<size_t>(topology.p2p_channels())) {
    parts /= 2;
  }
  parts = std::clamp<size_t>((bytes + smallest - 1) / smallest, 1, parts);
  while ((bytes + parts - 1) / parts > largest && parts <= most / 2) parts *= 2;
  return static_cast<int>(parts);
}

// Rounds are numbered by the distance between the ranks on one host, and between the hosts on
// several. A round's channels start at its number with the bits reversed.
inline int first_channel(const Call& call, const Topology& topology) {
  int from = topology.rank;
  int to = call.peer;
  int places = topology.ranks();
  if (!topology.one_host()) {
    const std::set hosts(topology.hosts.begin(), topology.hosts.end());
    from = static_cast<int>(std::distance(hosts.begin(), hosts.find(topology.hosts[from])));
    to = static_cast<int>(std::distance(hosts.begin(), hosts.find(topology.hosts[to])));
    places = static_cast<int>(hosts.size());
  }
  if (call.kind == Call::Kind::receive) std::swap(from, to);
  const int round = (to - from + places) % places;
  int reversed = 0;
  for (int bit = 1; bit < topology.p2p_channels(); bit *= 2) {
    reversed = 2 * reversed + ((round & bit) != 0 ? 1 : 0);
  }
  return reversed;
}

// A collective is taken to be large enough for all the channels.
inline int blocks_of(const std::vector<Call>& calls, const Topology& topology) {
  std::set<int> used;
  for (const Call& call : calls) {
    const int first = call.is_collective() ? 0 : first_channel(call, topology);
    const int count = call.is_collective() ? topology.channels : parts_of(call.bytes(), topology);
    for (int part = 0; part < count; ++part) used.insert((first + part) % topology.p2p_channels());
  }
  return static_cast<int>(used.size());
}

}  // namespace gpusim::nccl
