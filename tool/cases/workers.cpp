#include "tool/cases/workers.hpp"

#include "tool/device/watchdog.hpp"
#include "tool/launch/interrupt.hpp"

namespace ringbench {
namespace {

bool is_start_up(const Request& request) {
  return std::holds_alternative<request::Survey>(request) ||
         std::holds_alternative<request::Start>(request) ||
         std::holds_alternative<request::JoinNccl>(request);
}

}  // namespace

double start_up_seconds(double timeout_seconds) { return std::max(5 * timeout_seconds, 60.0); }

Workers::Workers(std::unique_ptr<WorkerGroup> group, double timeout_seconds,
                 std::function<void()> tick)
    : group_(std::move(group)),
      ranks_(static_cast<int>(group_->board().size())),
      timeout_seconds_(timeout_seconds),
      tick_(std::move(tick)) {}

// Sound workers get time to leave by themselves, so that a profiler's buffers are flushed.
Workers::~Workers() {
  if (sound_ && std::uncaught_exceptions() == 0) group_->dismiss();
}

std::vector<Reply> Workers::ask(const Request& request) {
  sound_ = false;
  group_->post(encode(request));

  Replies replies(ranks_);
  Watchdog stall({group_->board(), 0, timeout_seconds_});
  Watchdog slow_start({group_->board(), 0, start_up_seconds(timeout_seconds_)});
  while (!collect(replies)) {
    if (stall.timed_out()) {
      blame_absence(replies);
      if (!is_start_up(request)) blame_stall(replies);
    }
    if (slow_start.timed_out()) blame_start_up(replies);
    group_->wait();
  }
  sound_ = true;
  std::vector<Reply> complete;
  for (std::optional<Reply>& reply : replies) complete.push_back(std::move(*reply));
  return complete;
}

void Workers::look_in() {
  Replies none(ranks_);
  sound_ = false;
  collect(none);
  sound_ = true;
}

// Returns whether all have replied.
bool Workers::collect(Replies& replies) {
  throw_if_interrupted();
  if (tick_) tick_();
  for (int rank = 0; rank < ranks_; ++rank) {
    if (const auto message = group_->take(rank)) replies[rank] = decode_reply(*message);
  }
  const auto failure_of = [&](int rank) {
    return replies[rank] ? std::get_if<Failure>(&*replies[rank]) : nullptr;
  };
  // A death comes first, because the others' failures are likely to follow from it.
  for (int rank = 0; rank < ranks_; ++rank) {
    const auto ending = failure_of(rank) == nullptr ? group_->ending(rank) : std::nullopt;
    if (!ending) continue;
    throw_if_interrupted();  // a signal to the whole process group reaches the workers too
    fail("{} {} {}", group_->name(rank), *ending, whereabouts(rank));
  }
  for (int rank = 0; rank < ranks_; ++rank) {
    if (const Failure* failure = failure_of(rank)) {
      throw Error(failure->code,
                  text("{}, {}: {}", group_->name(rank), whereabouts(rank), failure->message));
    }
  }
  return std::ranges::all_of(replies, [](const auto& reply) { return reply.has_value(); });
}

std::string Workers::stall_text() const {
  return text("no rank made progress for {} s (--timeout)", timeout_seconds_);
}

// Fails if a rank that has yet to reply is stopped or silent.
void Workers::blame_absence(const Replies& replies) {
  for (int rank = 0; rank < ranks_; ++rank) {
    if (replies[rank]) continue;
    if (const auto absence = group_->absence(rank))
      fail("{} {} {}: {}", group_->name(rank), *absence, whereabouts(rank), stall_text());
  }
}

void Workers::blame_start_up(const Replies& replies) {
  const auto is_missing = [](const std::optional<Reply>& reply) { return !reply; };
  const auto first = static_cast<int>(std::ranges::find_if(replies, is_missing) - replies.begin());
  fail(
      "{} of {} did not start within {} s, among them {}; raise --timeout, or set NCCL_DEBUG=INFO "
      "to see what NCCL is waiting for",
      std::ranges::count_if(replies, is_missing), counted(ranks_, "rank"),
      start_up_seconds(timeout_seconds_), group_->name(first));
}

// The rank to name is one that is not waiting for another, or else the one furthest behind.
void Workers::blame_stall(const Replies& replies) {
  const std::string stalled = stall_text();
  const std::span<Progress> board = group_->board();
  std::vector<int> unanswered;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!replies[rank]) unanswered.push_back(rank);
  }
  for (const int rank : unanswered) {
    if (!board[rank].waiting)
      fail("{} is stuck {}: {}", group_->name(rank), whereabouts(rank), stalled);
  }
  const int furthest_behind =
      std::ranges::min(unanswered, {}, [&](int rank) { return board[rank].step.load(); });
  fail("{} is waiting {} for a transfer that does not arrive: {}", group_->name(furthest_behind),
       whereabouts(furthest_behind), stalled);
}

std::string Workers::whereabouts(int rank) const {
  const int32_t step = group_->board()[rank].step;
  return step == Progress::kNoStep ? "outside the plan's steps" : text("at step {}", step);
}

}  // namespace ringbench
