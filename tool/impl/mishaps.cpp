#include "tool/impl/mishaps.hpp"

#include <set>

#include "tool/base/text.hpp"
#include "tool/check/number_words.hpp"

namespace ringbench {
namespace {

// A library that aborts says why only on its standard error.
std::string with_last_lines(std::string traceback, std::string_view printed) {
  constexpr size_t kMostLines = 10;
  if (trim(printed).empty()) return traceback;
  const std::vector<std::string> lines = split(trim(printed), '\n');
  traceback += "The last that it printed:\n";
  for (const std::string& line : std::span(lines).last(std::min(kMostLines, lines.size())))
    traceback += text("  {}\n", line);
  return traceback;
}

void add_traceback(std::vector<Traceback>& tracebacks, int rank, const std::string& words) {
  if (words.empty()) return;
  const auto same = std::ranges::find(tracebacks, words, &Traceback::text);
  if (same == tracebacks.end()) return tracebacks.push_back({.ranks = {rank}, .text = words});
  same->ranks.push_back(rank);
}

}  // namespace

Mishap mishap_of_failure(const std::vector<ImplReply>& replies) {
  using enum ImplReply::State;
  const ImplReply& cause = *std::ranges::max_element(replies, {}, &ImplReply::state);
  if (cause.state == refused)
    return {.reason = cause.reason, .symptom = "import", .is_refusal = true};
  if (cause.state == out_of_memory)
    return {.outcome = Outcome::unsupported, .reason = cause.reason};

  Mishap mishap{.symptom = cause.symptom};
  std::set<int64_t> alike;
  for (int rank = 0; rank < std::ssize(replies); ++rank) {
    const ImplReply& reply = replies[rank];
    if (reply.state != cause.state) continue;
    if (reply.reason == cause.reason) alike.insert(rank);
    if (cause.state == malformed) continue;
    std::string words = with_last_lines(reply.traceback, reply.printed);
    // Messages often differ only in a rank's number or an address.
    if (reply.reason != cause.reason && reply.symptom == cause.symptom && cause.state == raised)
      words = text("In the same place, it {}\n", reply.reason);
    add_traceback(mishap.tracebacks, rank, words);
  }
  const std::string ranks = numbers_text("rank", alike);
  if (cause.state != malformed) {
    mishap.reason = text("{} {}", alike.size() > 1 ? "each of " + ranks : ranks, cause.reason);
    return mishap;
  }
  mishap.outcome = Outcome::wrong;
  mishap.reason = cause.reason;
  if (alike.size() < replies.size()) mishap.reason = text("on {}, {}", ranks, cause.reason);
  return mishap;
}

Mishap mishap_of_hang(const std::vector<ImplReply>& replies, std::string_view how_long) {
  Mishap mishap{.outcome = Outcome::hung};
  std::set<int64_t> waiting;
  std::set<std::string> places;
  for (int rank = 0; rank < std::ssize(replies); ++rank) {
    const ImplReply& reply = replies[rank];
    if (reply.state == ImplReply::State::idle) {
      add_traceback(mishap.tracebacks, rank, "It had finished.\n");
      continue;
    }
    waiting.insert(rank);
    if (!reply.symptom.empty()) places.insert(reply.symptom);
    std::string where = reply.traceback;
    if (where.empty()) where = "It was in none of the function's Python code.\n";
    add_traceback(mishap.tracebacks, rank, with_last_lines(where, reply.printed));
  }
  if (!places.empty()) mishap.symptom = *places.begin();
  mishap.reason = text("{} did not return {}", numbers_text("rank", waiting), how_long);
  return mishap;
}

}  // namespace ringbench
