#include "tool/launch/cluster/control_thread.hpp"

#include <map>
#include <thread>

#include "tool/launch/local/message_socket.hpp"

namespace ringbench {

ControlThread::ControlThread(Channel& channel, int self, Handlers handlers)
    : channel_(channel), self_(self), handlers_(std::move(handlers)) {}

void ControlThread::start() {
  std::packaged_task<void()> task([this] { run(); });
  ended_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void ControlThread::send(int peer, std::string_view message) {
  Packet packet{peer};
  append_message(packet.bytes, message);
  const std::lock_guard lock(mutex_);
  outbox_.push_back(std::move(packet));
}

void ControlThread::check() const {
  if (ended_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) ended_.get();
}

bool ControlThread::close(bool together, double seconds) {
  {
    const std::lock_guard lock(mutex_);
    closing_together_ = together;
  }
  channel_.backoff.wake();
  return ended_.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
}

void ControlThread::run() {
  channel_.open();
  std::map<int, std::string> incoming;
  for (;; channel_.backoff.sleep(channel_.longest_sleep_seconds())) {
    std::vector<Packet> outgoing;
    std::unique_lock lock(mutex_);
    outgoing.swap(outbox_);
    const std::optional<bool> closing_together = closing_together_;
    lock.unlock();

    for (const Packet& packet : outgoing) {
      if (packet.peer == self_) {
        receive(packet, incoming[self_]);
      } else {
        channel_.send(packet);
      }
    }
    for (const Packet& packet : channel_.poll()) receive(packet, incoming[packet.peer]);
    if (closing_together) return channel_.close(*closing_together);
    handlers_.tick();
  }
}

void ControlThread::receive(const Packet& packet, std::string& incoming) const {
  incoming += packet.bytes;
  while (auto message = take_message(incoming)) handlers_.message(packet.peer, std::move(*message));
  handlers_.heard(packet.peer, !incoming.empty());
}

}  // namespace ringbench
