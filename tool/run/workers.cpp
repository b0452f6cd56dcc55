#include "tool/run/workers.hpp"

#include "tool/run/interrupt.hpp"

namespace ringbench {

Workers::Workers(std::unique_ptr<Group> group, double timeout_seconds, std::function<void()> tick)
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
  Stall stall({group_->board(), 0, timeout_seconds_});
  while (!collect(replies)) {
    if (stall.timed_out()) blame_stall(replies);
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

// The rank to name is an absent one, or else one that is not waiting for another.
void Workers::blame_stall(const Replies& replies) {
  const std::string stalled = text("no rank made progress for {} s (--timeout)", timeout_seconds_);
  const std::span<Progress> board = group_->board();
  std::vector<int> unanswered;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (replies[rank]) continue;
    if (const auto absence = group_->absence(rank))
      fail("{} {} {}: {}", group_->name(rank), *absence, whereabouts(rank), stalled);
    unanswered.push_back(rank);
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
