#include "tool/transport/shm_transport.hpp"

#include <deque>
#include <map>

#include "tool/device/watchdog.hpp"
#include "tool/transport/host_transport.hpp"

namespace ringbench {
namespace {

bool move_piece(const SharedRegion& region, const Watch& watch, Message& rest) {
  auto* data = static_cast<std::byte*>(rest.data);
  int64_t count = 0;
  if (rest.kind == TransferKind::send) {
    count = region.pipe(watch.rank, rest.peer).write(data, rest.bytes);
  } else {
    count = region.pipe(rest.peer, watch.rank).read(data, rest.bytes);
  }
  if (count == 0) return false;
  rest.data = data + count;
  rest.bytes -= count;
  region.doorbell(rest.peer).ring();
  watch.own().advance();
  return true;
}

// Takes turns over the pipes, a piece at a time, so that no message waits for another's peer.
void move_all(const SharedRegion& region, const Watch& watch,
              const std::vector<Message>& messages) {
  std::map<std::pair<int, TransferKind>, std::deque<Message>> lanes;
  for (const Message& message : messages) lanes[{message.peer, message.kind}].push_back(message);
  Doorbell& doorbell = region.doorbell(watch.rank);
  Watchdog watchdog(watch);
  while (!lanes.empty()) {
    const uint32_t seen = doorbell.rings();
    bool moved = false;
    for (auto& [lane, queue] : lanes) {
      moved |= move_piece(region, watch, queue.front());
      if (queue.front().bytes == 0) queue.pop_front();
    }
    std::erase_if(lanes, [](const auto& lane) { return lane.second.empty(); });
    if (moved || lanes.empty()) continue;
    doorbell.wait(seen);
    watchdog.check("a transfer");
  }
}

}  // namespace

std::unique_ptr<Transport> make_shm_transport(const SharedRegion& region, Device& device,
                                              const Watch& watch) {
  return make_host_transport(watch.rank, region.ranks(), device,
                             [&region, watch](const std::vector<Message>& messages) {
                               move_all(region, watch, messages);
                             });
}

}  // namespace ringbench
