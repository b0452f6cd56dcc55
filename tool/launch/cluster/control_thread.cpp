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
  Packet parcel{peer};
  append_message(parcel.bytes, message);
  const std::lock_guard lock(mutex_);
  outbox_.push_back(std::move(parcel));
}

void ControlThread::check() const {
  if (ended_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) ended_.get();
}

bool ControlThread::close(bool together, double seconds) {
  {
    const std::lock_guard lock(mutex_);
    closing_together_ = together;
  }
  channel_.pacer.stir();
  return ended_.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
}

void ControlThread::run() {
  channel_.open();
  std::map<int, std::string> incoming;
  for (;; channel_.pacer.rest(channel_.longest_rest_seconds())) {
    std::vector<Packet> outgoing;
    std::unique_lock lock(mutex_);
    outgoing.swap(outbox_);
    const std::optional<bool> closing_together = closing_together_;
    lock.unlock();

    for (const Packet& parcel : outgoing) {
      parcel.peer == self_ ? receive(parcel, incoming[self_]) : channel_.send(parcel);
    }
    for (const Packet& parcel : channel_.poll()) receive(parcel, incoming[parcel.peer]);
    if (closing_together) return channel_.close(*closing_together);
    handlers_.tick();
  }
}

void ControlThread::receive(const Packet& parcel, std::string& incoming) const {
  incoming += parcel.bytes;
  while (auto message = take_message(incoming)) handlers_.message(parcel.peer, std::move(*message));
  handlers_.heard(parcel.peer, !incoming.empty());
}

}  // namespace ringbench
