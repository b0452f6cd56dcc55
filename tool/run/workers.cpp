#include "tool/run/workers.hpp"

#include <thread>

#include "tool/run/interrupt.hpp"

namespace ringbench {
namespace {

// Whether it ended within `seconds` of `clock`'s start.
bool await_ending(Process& process, const Stopwatch& clock, double seconds) {
  while (!process.ending() && clock.seconds() < seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return process.ending().has_value();
}

}  // namespace

Workers::Workers(int ranks, double timeout_seconds, const std::function<void(Spawn&)>& configure,
                 std::function<void()> tick)
    : region_(ranks), timeout_seconds_(timeout_seconds), tick_(std::move(tick)) {
  for (int rank = 0; rank < ranks; ++rank) {
    Spawn spawn{rank, ranks, region_.descriptor()};
    configure(spawn);
    processes_.emplace_back(spawn);
  }
}

// Sound workers get time to leave by themselves, so that a profiler's buffers are flushed.
Workers::~Workers() {
  if (sound_ && std::uncaught_exceptions() == 0) {
    for (Process& process : processes_) process.link().close();
    const Stopwatch clock;
    for (Process& process : processes_)
      await_ending(process, clock, std::min(timeout_seconds_, 10.0));
  }
  for (const Process& process : processes_) process.kill();
}

std::vector<Reply> Workers::ask(const Request& request) {
  sound_ = false;
  const std::string message = encode(request);
  for (Process& process : processes_) process.link().post(message);

  Replies replies(processes_.size());
  Stall stall({region_.board(), 0, timeout_seconds_});
  while (!collect(replies)) {
    if (stall.timed_out()) blame_stall(replies);
    std::vector<pollfd> interests;
    for (Process& process : processes_) interests.push_back(process.link().interest());
    poll(interests.data(), interests.size(), 100);
  }
  sound_ = true;
  std::vector<Reply> complete;
  for (std::optional<Reply>& reply : replies) complete.push_back(std::move(*reply));
  return complete;
}

void Workers::look_in() {
  Replies none(processes_.size());
  sound_ = false;
  collect(none);
  sound_ = true;
}

// Returns whether all have replied.
bool Workers::collect(Replies& replies) {
  throw_if_interrupted();
  if (tick_) tick_();
  for (size_t rank = 0; rank < processes_.size(); ++rank) {
    Link& link = processes_[rank].link();
    if (link.pump()) region_.board()[rank].advance();
    if (const auto message = link.take()) replies[rank] = decode_reply(*message);
  }
  const auto failure_of = [&](size_t rank) {
    return replies[rank] ? std::get_if<Failure>(&*replies[rank]) : nullptr;
  };
  // A death comes first, because the others' failures are likely to follow from it.
  for (size_t rank = 0; rank < processes_.size(); ++rank) {
    Process& process = processes_[rank];
    if (!process.link().closed() || failure_of(rank) != nullptr) continue;
    await_ending(process, {}, 1);
    throw_if_interrupted();  // a signal to the whole process group reaches the workers too
    fail("rank {} {} {}", rank, process.ending().value_or("hung up"), whereabouts(rank));
  }
  for (size_t rank = 0; rank < processes_.size(); ++rank) {
    if (const Failure* failure = failure_of(rank)) {
      throw Error(failure->code,
                  text("rank {}, {}: {}", rank, whereabouts(rank), failure->message));
    }
  }
  return std::ranges::all_of(replies, [](const auto& reply) { return reply.has_value(); });
}

// The rank to name is a stopped one, or else one that is not waiting for another.
void Workers::blame_stall(const Replies& replies) {
  const std::string stalled = text("no rank made progress for {} s (--timeout)", timeout_seconds_);
  std::vector<int> unanswered;
  for (int rank = 0; rank < region_.ranks(); ++rank) {
    if (replies[rank]) continue;
    if (processes_[rank].is_stopped())
      fail("rank {} was stopped {}: {}", rank, whereabouts(rank), stalled);
    unanswered.push_back(rank);
  }
  for (const int rank : unanswered) {
    if (!region_.board()[rank].waiting)
      fail("rank {} is stuck {}: {}", rank, whereabouts(rank), stalled);
  }
  const int furthest_behind =
      std::ranges::min(unanswered, {}, [&](int rank) { return region_.board()[rank].step.load(); });
  fail("rank {} is waiting {} for a transfer that does not arrive: {}", furthest_behind,
       whereabouts(furthest_behind), stalled);
}

std::string Workers::whereabouts(int rank) const {
  const int32_t step = region_.board()[rank].step;
  return step == Progress::kNoStep ? "outside the plan's steps" : text("at step {}", step);
}

}  // namespace ringbench
