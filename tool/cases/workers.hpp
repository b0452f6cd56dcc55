// A group of workers, one a rank. It lives for many cases, so CUDA and NCCL start once.
#pragma once

#include "tool/cases/protocol.hpp"
#include "tool/launch/worker_group.hpp"

namespace ringbench {

// CUDA, NCCL and MPI show no progress while they start, which on many GPUs takes minutes. This is
// how long they may take, given --timeout.
double start_up_seconds(double timeout_seconds);

class Workers {
 public:
  // `tick` is called while waiting.
  Workers(std::unique_ptr<WorkerGroup> group, double timeout_seconds,
          std::function<void()> tick = {});
  ~Workers();

  // Returns each rank's reply. Throws if a rank fails, dies or stalls, or on Ctrl-C; the group is
  // of no more use after that. Requests that start CUDA or NCCL may stall for start_up_seconds.
  std::vector<Reply> ask(const Request& request);

  template <class Answer>
  std::vector<Answer> ask_for(const Request& request) {
    std::vector<Answer> answers;
    for (Reply& reply : ask(request)) answers.push_back(std::get<Answer>(std::move(reply)));
    return answers;
  }

  // For the coordinator to call while it is busy with something else.
  void look_in();

  // As in "rank 3", with its host if that is needed to find it.
  std::string name(int rank) const { return group_->name(rank); }

 private:
  using Replies = std::vector<std::optional<Reply>>;

  bool collect(Replies& replies);
  void blame_absence(const Replies& replies);
  [[noreturn]] void blame_stall(const Replies& replies);
  [[noreturn]] void blame_start_up(const Replies& replies);
  std::string stall_text() const;
  std::string whereabouts(int rank) const;

  std::unique_ptr<WorkerGroup> group_;
  int ranks_;
  double timeout_seconds_;
  std::function<void()> tick_;
  bool sound_ = true;
};

}  // namespace ringbench
