#include "tool/transport/nccl_blocks.hpp"

#include <algorithm>
#include <map>

#include "kernels/portable.hpp"
#include "tool/transport/nccl_api.hpp"

namespace ringbench::nccl {
namespace {

// A message is cut into parts, one for each channel. It starts with the peer's even share of the
// channels, and takes twice as many for as long as the parts are too large.
int parts_within_host(int64_t bytes, int ranks) {
  constexpr int64_t kSmallestPart = 16 << 10;  // over PCIe; over NVLink it is 64 KiB
  constexpr int64_t kLargestPart = 16 << 20;
  int64_t parts = kChannels;
  while (parts > 1 && parts * ranks > kChannels) parts /= 2;
  parts = std::clamp<int64_t>(ceil_div(bytes, kSmallestPart), 1, parts);
  while (bytes > parts * kLargestPart && 2 * parts <= kChannels) parts *= 2;
  return static_cast<int>(parts);
}

// Between hosts, every peer gets the channels of the slowest. From 2.29 that is one for each
// 14 GB/s of the GPU's network cards, so four at the usual 400 Gb/s.
int parts_between_hosts(int version) { return version < 22900 ? 2 : 4; }

// Messages of one round share their channels. On one host, a round is the sends to the rank so far
// ahead and the receives from the rank as far behind. Between hosts, the rounds depend on where
// the ranks are, so sends and receives are taken to share none.
int round_of(const Message& message, const Membership& member) {
  const int ahead = (message.peer - member.rank + member.ranks) % member.ranks;
  if (message.kind == TransferKind::send) return ahead;
  return member.several_hosts ? member.ranks + ahead : member.ranks - ahead;
}

}  // namespace

int blocks_for(std::span<const Message> group, const Membership& member, int version) {
  std::map<int, int> parts_by_round;
  for (const Message& message : group) {
    if (message.peer < 0) return kChannels;  // a collective may use them all
    const int parts = member.several_hosts ? parts_between_hosts(version)
                                           : parts_within_host(message.bytes, member.ranks);
    int& widest = parts_by_round[round_of(message, member)];
    widest = std::max(widest, parts);
  }
  int blocks = 0;
  for (const auto& [round, parts] : parts_by_round) blocks += parts;
  return std::min(blocks, kChannels);
}

}  // namespace ringbench::nccl
