#include "tool/launch/cluster/mpi_channel.hpp"

#include <filesystem>

#include "tool/device/library.hpp"
#include "tool/device/watchdog.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Messages go in pieces: MPI counts in int, and tells of no progress within a message.
constexpr int64_t kLargestSend = 1 << 20;

constexpr int kChannelTag = 0;
constexpr int kLargestTag = 32767;  // Every MPI allows tags up to this.

// A build leaves the module beside the executable, and an installation under lib/.
std::filesystem::path module_folder(const char* name) {
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const auto installed = beside.parent_path() / "lib/ringbench";
  std::error_code ignored;
  return !exists(beside / name, ignored) && exists(installed, ignored) ? installed : beside;
}

Mpi& load_module() {
  constexpr const char* kName = "libringbench-mpi.so";
  const Library library = Library::at(module_folder(kName), kName);
  if (!library) {
    fail(
        "MPI cannot be loaded ({}); build ringbench where this MPI's mpicxx is on PATH, or on GPUs "
        "do without it by giving --rendezvous DIR",
        library.problem());
  }
  decltype(&ringbench_mpi) entry = nullptr;
  library.bind(entry, "ringbench_mpi");
  return *entry([](const char* message) { fail("MPI failed: {}", message); });
}

}  // namespace

MpiChannel::MpiChannel(int processes) : mpi_(load_module()), processes_(processes) {}

void MpiChannel::open() {
  const int joined = mpi_.start();
  if (joined == processes_) return;
  fail(
      "the launcher started {} ranks, but MPI sees {}; use the launcher of the MPI that ringbench "
      "was built with",
      processes_, joined);
}

void MpiChannel::send(const Packet& packet) {
  for (size_t at = 0; at < packet.bytes.size(); at += kLargestSend) {
    Piece& piece =
        outgoing_[packet.peer].emplace_back(Piece{packet.bytes.substr(at, kLargestSend)});
    const Mpi::Envelope envelope{packet.peer, static_cast<int>(piece.bytes.size())};
    piece.request = mpi_.send(piece.bytes.data(), envelope, kChannelTag);
  }
}

std::vector<Packet> MpiChannel::poll() {
  std::list<TransferGroup> fresh;
  {
    const std::lock_guard lock(mutex_);
    fresh.swap(submitted_);
  }
  for (TransferGroup& transfers : fresh) begin(transfers);
  under_way_.splice(under_way_.end(), fresh);
  std::erase_if(under_way_, [&](TransferGroup& transfers) { return advance(transfers); });

  while (const auto envelope = mpi_.waiting(kChannelTag)) {
    Piece& piece = incoming_[envelope->peer].emplace_back(Piece{std::string(envelope->bytes, 0)});
    piece.request = mpi_.receive(piece.bytes.data(), *envelope, kChannelTag);
  }
  std::vector<Packet> arrived;
  for (auto* lanes : {&incoming_, &outgoing_}) {
    for (auto& [peer, pieces] : *lanes) {
      for (; !pieces.empty() && mpi_.completed(pieces.front().request); pieces.pop_front()) {
        if (lanes == &incoming_) arrived.push_back({peer, std::move(pieces.front().bytes)});
      }
    }
    std::erase_if(*lanes, [](const auto& lane) { return lane.second.empty(); });
  }
  return arrived;
}

// Each poll takes a few microseconds from a kernel that shares this thread's core.
double MpiChannel::longest_sleep_seconds() const {
  return under_way_.empty() && incoming_.empty() && outgoing_.empty() ? 5e-3 : 0.5e-3;
}

void MpiChannel::close(bool together) {
  if (!together) return;
  while (!outgoing_.empty()) poll();
  mpi_.finish();
}

void MpiChannel::begin(TransferGroup& transfers) {
  for (const Message& message : transfers.messages) {
    for (int64_t at = 0; at < message.bytes; at += kLargestSend) {
      std::byte* data = static_cast<std::byte*>(message.data) + at;
      const Mpi::Envelope envelope{message.peer,
                                   static_cast<int>(std::min(kLargestSend, message.bytes - at))};
      if (message.kind == TransferKind::send) {
        transfers.pieces.push_back(mpi_.send(data, envelope, transfers.tag));
      } else {
        transfers.pieces.push_back(mpi_.receive(data, envelope, transfers.tag));
      }
    }
  }
}

// Returns whether all the transfers are over.
bool MpiChannel::advance(TransferGroup& transfers) {
  for (; !transfers.pieces.empty(); transfers.pieces.pop_front()) {
    if (!mpi_.completed(transfers.pieces.front())) return false;
    transfers.progress->advance();
    backoff.wake();
  }
  transfers.done.set_value();
  return true;
}

std::unique_ptr<Transport> MpiChannel::transport(const std::vector<int>& members, int64_t group,
                                                 Device& device, const Watch& watch) {
  const int tag = kChannelTag + 1 + static_cast<int>(group % kLargestTag);
  const auto move = [this, members, tag, watch](const std::vector<Message>& messages) {
    TransferGroup transfers{messages, tag, &watch.own()};
    for (Message& message : transfers.messages) message.peer = members[message.peer];
    const std::future<void> done = transfers.done.get_future();
    {
      const std::lock_guard lock(mutex_);
      submitted_.push_back(std::move(transfers));
    }
    backoff.wake();
    Watchdog watchdog(watch);
    while (done.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      watchdog.check("a transfer");
    }
  };
  return make_host_transport(watch.rank, static_cast<int>(members.size()), device, move);
}

}  // namespace ringbench
