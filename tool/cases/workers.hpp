// The coordinator's way to ask a group of workers for something and get their replies. A group
// lives for many cases, so that CUDA and NCCL start once.
#pragma once

#include "tool/cases/protocol.hpp"
#include "tool/launch/worker_group.hpp"

namespace ringbench {

class Workers {
 public:
  // `tick` is called several times a second while the coordinator waits.
  Workers(std::unique_ptr<WorkerGroup> group, double timeout_seconds,
          std::function<void()> tick = {});
  ~Workers();

  // Returns each rank's reply. If a rank ran out of memory it throws OutOfMemory, and the workers
  // can still be used. If a rank fails, dies or stalls, or on Ctrl-C, it throws Error and they
  // cannot. A request that starts CUDA or NCCL may show no progress for start_up_seconds().
  std::vector<Reply> ask(const Request& request);

  // The same, for a request whose replies all have one type.
  template <class Answer>
  std::vector<Answer> ask_for(const Request& request) {
    std::vector<Answer> answers;
    for (Reply& reply : ask(request)) answers.push_back(std::get<Answer>(std::move(reply)));
    return answers;
  }

  // Throws if a worker has died, or on Ctrl-C. The coordinator calls it during long work of its
  // own.
  void check_on_workers();

 private:
  using Replies = std::vector<std::optional<Reply>>;

  bool collect(Replies& replies);
  void fail_if_unresponsive(const Replies& replies);
  [[noreturn]] void fail_for_stall(const Replies& replies);
  [[noreturn]] void fail_for_start_up(const Replies& replies);
  std::string stall_text() const;
  std::string position_text(int rank) const;

  std::unique_ptr<WorkerGroup> group_;
  int ranks_;
  double timeout_seconds_;
  std::function<void()> tick_;
  bool idle_ = true;  // No request is under way, and none has broken.
};

}  // namespace ringbench
