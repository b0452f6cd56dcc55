// Turns the ranks' replies into one account of a case that ended without results to judge.
#pragma once

#include "tool/impl/messages.hpp"
#include "tool/problem/impl_result.hpp"

namespace ringbench {

// It is thrown, and ends only the case.
struct Mishap {
  Outcome outcome = Outcome::crashed;
  std::string reason;
  std::string symptom;
  std::vector<Traceback> tracebacks;
  bool is_refusal = false;  // The file cannot be loaded. The reason is printed after its name.
};

// `replies` are in the order of the world's ranks, and at least one has failed.
Mishap mishap_of_failure(const std::vector<ImplReply>& replies);

// `replies` are those to Locate, which are idle for the ranks that had finished. `how_long`
// completes the words "did not return".
Mishap mishap_of_hang(const std::vector<ImplReply>& replies, std::string_view how_long);

}  // namespace ringbench
