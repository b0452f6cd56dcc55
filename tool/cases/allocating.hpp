// Requests in which workers open a device or allocate a case's memory. None of them makes a
// transfer, so a rank that runs out keeps no other waiting: it frees the case's buffers and says
// so.
#pragma once

#include "tool/cases/workers.hpp"

namespace ringbench {

// As Workers::ask, but throws OutOfMemory if a rank ran out. The workers are still sound then.
inline std::vector<Reply> ask_with_room(Workers& workers, const Request& request) {
  std::vector<Reply> replies = workers.ask(request);
  for (int rank = 0; rank < std::ssize(replies); ++rank) {
    if (const auto* shortage = std::get_if<Shortage>(&replies[rank]))
      throw OutOfMemory(shortage->kind, text("{}: {}", workers.name(rank), shortage->message));
  }
  return replies;
}

// The same, for a request whose replies all have one type.
template <class Answer>
std::vector<Answer> ask_allocating(Workers& workers, const Request& request) {
  std::vector<Answer> answers;
  for (Reply& reply : ask_with_room(workers, request))
    answers.push_back(std::get<Answer>(std::move(reply)));
  return answers;
}

}  // namespace ringbench
