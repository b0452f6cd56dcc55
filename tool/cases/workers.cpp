#include "tool/cases/workers.hpp"

#include "tool/device/watchdog.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

bool is_start_up(const Request& request) {
  return std::holds_alternative<request::ListGpus>(request) ||
         std::holds_alternative<request::Start>(request) ||
         std::holds_alternative<request::JoinNccl>(request);
}

}  // namespace

Workers::Workers(std::unique_ptr<WorkerGroup> group, double timeout_seconds,
                 std::function<void()> tick)
    : group_(std::move(group)),
      ranks_(static_cast<int>(group_->board().size())),
      timeout_seconds_(timeout_seconds),
      tick_(std::move(tick)) {}

// Idle workers get time to leave by themselves, so that a profiler's buffers are flushed.
Workers::~Workers() {
  if (idle_ && std::uncaught_exceptions() == 0) group_->shut_down();
}

std::vector<Reply> Workers::ask(const Request& request) {
  idle_ = false;
  group_->send_to_all(encode(request));

  Replies replies(ranks_);
  Watchdog no_progress({.board = group_->board(), .timeout_seconds = timeout_seconds_});
  Watchdog slow_start(
      {.board = group_->board(), .timeout_seconds = start_up_seconds(timeout_seconds_)});
  while (!collect(replies)) {
    if (no_progress.timed_out()) {
      fail_if_unresponsive(replies);
      if (!is_start_up(request)) fail_for_stall(replies);
    }
    if (slow_start.timed_out()) fail_for_start_up(replies);
    group_->wait();
  }
  idle_ = true;
  std::vector<Reply> complete;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (const auto* shortage = std::get_if<MemoryShortage>(&*replies[rank]))
      throw OutOfMemory(shortage->kind, text("{}: {}", group_->name(rank), shortage->message));
    complete.push_back(std::move(*replies[rank]));
  }
  return complete;
}

void Workers::check_on_workers() {
  Replies none(ranks_);
  idle_ = false;
  collect(none);
  idle_ = true;
}

// Returns whether all have replied.
bool Workers::collect(Replies& replies) {
  throw_if_interrupted();
  if (tick_) tick_();
  for (int rank = 0; rank < ranks_; ++rank) {
    if (const auto message = group_->take_reply(rank)) replies[rank] = decode_reply(*message);
  }
  const auto failure_of = [&](int rank) {
    return replies[rank] ? std::get_if<Failure>(&*replies[rank]) : nullptr;
  };
  // A death comes first, because the others' failures are likely to follow from it.
  for (int rank = 0; rank < ranks_; ++rank) {
    if (failure_of(rank) != nullptr) continue;
    const auto reason = group_->why_lost(rank);
    if (!reason) continue;
    throw_if_interrupted();  // A signal to the whole process group reaches the workers too.
    fail("{} {} {}", group_->name(rank), *reason, position_text(rank));
  }
  for (int rank = 0; rank < ranks_; ++rank) {
    if (const Failure* failure = failure_of(rank)) {
      throw Error(failure->code,
                  text("{}, {}: {}", group_->name(rank), position_text(rank), failure->message));
    }
  }
  return std::ranges::all_of(replies, [](const auto& reply) { return reply.has_value(); });
}

std::string Workers::stall_text() const {
  return text("no rank made progress for {} s (--timeout)", timeout_seconds_);
}

// Fails if a rank that has yet to reply is stopped or silent.
void Workers::fail_if_unresponsive(const Replies& replies) {
  for (int rank = 0; rank < ranks_; ++rank) {
    if (replies[rank]) continue;
    if (const auto reason = group_->why_unresponsive(rank))
      fail("{} {} {}: {}", group_->name(rank), *reason, position_text(rank), stall_text());
  }
}

void Workers::fail_for_start_up(const Replies& replies) {
  const auto is_missing = [](const std::optional<Reply>& reply) { return !reply; };
  const auto first = static_cast<int>(std::ranges::find_if(replies, is_missing) - replies.begin());
  fail(
      "{} of {} did not start within {} s, among them {}; raise --timeout, or set NCCL_DEBUG=INFO "
      "to see what NCCL is waiting for",
      std::ranges::count_if(replies, is_missing), counted(ranks_, "rank"),
      start_up_seconds(timeout_seconds_), group_->name(first));
}

// The rank to name is one that is not waiting for another, or else the one furthest behind.
void Workers::fail_for_stall(const Replies& replies) {
  const std::string stalled = stall_text();
  const std::span<Progress> board = group_->board();
  std::vector<int> unanswered;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!replies[rank]) unanswered.push_back(rank);
  }
  for (const int rank : unanswered) {
    if (!board[rank].waiting)
      fail("{} is stuck {}: {}", group_->name(rank), position_text(rank), stalled);
  }
  const int furthest_behind =
      std::ranges::min(unanswered, {}, [&](int rank) { return board[rank].step.load(); });
  fail("{} is waiting {} for a transfer that does not arrive: {}", group_->name(furthest_behind),
       position_text(furthest_behind), stalled);
}

std::string Workers::position_text(int rank) const {
  const int32_t step = group_->board()[rank].step;
  return step == Progress::kNoStep ? "outside the plan's steps" : text("at step {}", step);
}

}  // namespace ringbench
