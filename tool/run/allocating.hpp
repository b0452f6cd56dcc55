// Requests in which workers allocate a case's memory. None of them makes a transfer, so a rank that
// runs out keeps no other waiting: it frees the case's buffers, says so, and can take the next
// case.
#pragma once

#include "tool/run/workers.hpp"

namespace ringbench {

// As Workers::ask_for, but throws OutOfMemory if a rank ran out. The workers are still sound then.
template <class Answer>
std::vector<Answer> ask_allocating(Workers& workers, const Request& request) {
  std::vector<Answer> answers;
  for (Reply& reply : workers.ask(request)) {
    if (const auto* shortage = std::get_if<Shortage>(&reply))
      throw OutOfMemory(shortage->kind, text("rank {}: {}", answers.size(), shortage->message));
    answers.push_back(std::get<Answer>(std::move(reply)));
  }
  return answers;
}

}  // namespace ringbench
