#include "tool/launch/interrupt.hpp"

#include <atomic>
#include <csignal>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // if inherited as ignored, a worker's fate could not be read
}

void throw_if_interrupted() {
  if (interrupted) throw Error(ExitCode::interrupted, "interrupted");
}

}  // namespace ringbench
