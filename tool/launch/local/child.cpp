#include "tool/launch/local/child.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "tool/launch/local/message_socket.hpp"
#include "tool/problem/errors.hpp"
#include "tool/transport/shm_transport.hpp"

namespace ringbench {
namespace {

// The coordinator made the socket, so if that is no longer the parent, it has died already.
void die_with_coordinator() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  ucred maker{};
  socklen_t size = sizeof maker;
  getsockopt(kWorkerSocket, SOL_SOCKET, SO_PEERCRED, &maker, &size);
  if (maker.pid != getppid()) _exit(static_cast<int>(ExitCode::broken));
}

std::optional<std::string> wait_for_message(MessageSocket& socket) {
  while (!socket.closed()) {
    if (auto message = socket.take()) return message;
    pollfd request = socket.poll_request();
    poll(&request, 1, -1);
    socket.transfer();
  }
  return {};
}

}  // namespace

void run_as_child(int rank, int ranks, WorkerMain worker_main) {
  die_with_coordinator();
  prctl(PR_SET_NAME, "ringbench");  // It was executed as /proc/self/exe, so its name is "exe".
  MessageSocket socket{Descriptor(kWorkerSocket)};
  const SharedRegion region(ranks, Descriptor(kWorkerRegion));
  const auto reply = [&](const std::string& message) {
    socket.post(message);
    socket.transfer();
  };
  worker_main({.watch = {.board = region.board(), .rank = rank},
               .ranks = ranks,
               .make_transport = std::bind_front(make_shm_transport, std::cref(region)),
               .next_request = [&] { return wait_for_message(socket); },
               .reply = reply,
               .halt = [] { _exit(static_cast<int>(ExitCode::broken)); }});
}

}  // namespace ringbench
