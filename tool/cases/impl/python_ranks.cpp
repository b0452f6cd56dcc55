#include "tool/cases/impl/python_ranks.hpp"

#include "tool/base/clock.hpp"
#include "tool/cases/impl/impl_placement.hpp"
#include "tool/cases/machine/placement.hpp"
#include "tool/impl/mishaps.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

bool is_running(const ImplReply& reply) { return reply.state == ImplReply::State::running; }
bool is_awake(const ImplReply& reply) { return is_running(reply) && !reply.is_asleep; }

// A crash is noticed quickly, and a long run that is being timed is seldom disturbed.
double seconds_until_next_look(double seconds_so_far) {
  return std::clamp(seconds_so_far / 4, 0.03, 0.25);
}

}  // namespace

PythonRanks::PythonRanks(const Platform& platform, const ImplSettings& settings, int count,
                         Listener listener)
    : platform_(platform),
      settings_(settings),
      count_(count),
      listener_(std::move(listener)),
      workers_(start_bare_workers(platform, count, listener_.tick)) {
  const Replies replies = ask_servers({impl_request::Start{settings.python, platform.device}});
  for (int rank = 0; rank < count; ++rank) {
    if (!replies[rank].has_failed()) continue;
    refuse("the Python interpreter {}{} {}", quote(settings.python),
           platform.hosts.ranks.on_host(rank), replies[rank].reason);
  }
  report_versions(replies.front());
}

ImplDescription PythonRanks::load(const Case& c, const Placement& placement) {
  const World wanted{.impl = c.impl, .ranks = c.ranks, .groups = c.groups};
  if (loaded_ && world_ == wanted) return *loaded_;
  stop();
  world_ = wanted;
  const bool was_loaded_before = patience_.contains(c.impl);

  const int port = ask_servers({impl_request::Listen{placement.hosts == 1}}).front().port;
  const impl_request::Load load{.name = parse_impl_name(c.impl),
                                .places = places_of(platform_, c.world_size(), placement, port),
                                .groups = c.groups,
                                .threads = placement.threads};
  const Replies replies = ask_ranks({load}, patience().for_loading()).replies;
  // Every new rank would repeat a library's greetings, each time with another date in them.
  if (!was_loaded_before) pass_on(replies.front().printed);
  report_versions(replies.front());
  return *(loaded_ = replies.front().description);
}

std::vector<ImplReply> PythonRanks::ask(const Case& c, const ImplRequest& request) {
  Waited waited = ask_ranks(request, patience().for_running(c, platform_.device));
  patience().note_success(waited.seconds, waited.asleep_seconds);
  for (const ImplReply& reply : waited.replies) pass_on(reply.printed);
  return std::move(waited.replies);
}

// Returns when no worker is running, or a limit is passed.
PythonRanks::Waited PythonRanks::wait_for(ImplRequest request, const WaitLimits& limits,
                                          bool stops_at_failure) {
  request.seconds = seconds_until_next_look(0);
  Waited waited{.replies = workers_->ask_for<ImplReply>(request)};
  Replies& replies = waited.replies;
  double asleep_seconds = 0;
  bool is_last_look = false;
  while (std::ranges::any_of(replies, is_running) && !is_last_look &&
         waited.seconds < limits.seconds && asleep_seconds < limits.asleep_seconds) {
    // One more look finds a death that was the cause of this failure.
    is_last_look = stops_at_failure && std::ranges::any_of(replies, &ImplReply::has_failed);
    const double seconds = seconds_until_next_look(is_last_look ? 0 : waited.seconds);
    const Stopwatch clock;
    Replies later = workers_->ask_for<ImplReply>(ImplRequest{impl_request::Wait{}, seconds});
    for (int rank = 0; rank < count_; ++rank) {
      if (is_running(replies[rank])) replies[rank] = std::move(later[rank]);
    }
    // A job that was suspended as a whole has not hung, so a long gap counts as a short one.
    const double elapsed = std::min(clock.seconds(), 1.0);
    waited.seconds += elapsed;
    asleep_seconds = std::ranges::any_of(replies, is_awake) ? 0 : asleep_seconds + elapsed;
    waited.asleep_seconds = std::max(waited.asleep_seconds, asleep_seconds);
  }
  return waited;
}

// This is for a request that runs none of the user's code.
PythonRanks::Replies PythonRanks::ask_servers(const ImplRequest& request) {
  const double seconds = start_up_seconds(platform_.options.timeout_seconds);
  Replies replies = wait_for(request, {seconds, seconds}, false).replies;
  if (const auto late = std::ranges::find_if(replies, is_running); late != replies.end()) {
    fail("the Python interpreter of {} did not answer within {} s; raise --timeout",
         platform_.hosts.ranks.name(static_cast<int>(late - replies.begin())), seconds);
  }
  return replies;
}

PythonRanks::Waited PythonRanks::ask_ranks(const ImplRequest& request, const WaitLimits& limits) {
  Waited waited = wait_for(request, limits, true);
  Replies& replies = waited.replies;
  replies.resize(static_cast<size_t>(world_.ranks) * world_.groups);
  for (const ImplReply& reply : replies) {
    for (const std::string& warning : reply.warnings) pass_on_once(warning);
  }
  if (std::ranges::any_of(replies, &ImplReply::has_failed)) {
    // Ranks that all came as far as a malformed result have left no message half sent.
    const auto is_malformed = [](const ImplReply& reply) {
      return reply.state == ImplReply::State::malformed;
    };
    if (!std::ranges::all_of(replies, is_malformed)) stop();
    for (const ImplReply& reply : replies) {
      if (is_malformed(reply)) pass_on(reply.printed);  // It has no traceback to hold that.
    }
    throw mishap_of_failure(replies);
  }
  if (std::ranges::any_of(replies, is_running)) give_up_on(waited, limits);
  return waited;
}

void PythonRanks::give_up_on(const Waited& hung, const WaitLimits& limits) {
  Replies places = ask_servers({impl_request::Locate{}});
  places.resize(hung.replies.size());
  stop();
  const bool was_asleep = hung.asleep_seconds >= limits.asleep_seconds;
  patience().note_hang(was_asleep);
  std::string how_long = text("within {:.0f} s", std::ceil(limits.seconds));
  if (was_asleep) how_long = text("while every rank was idle for {:.3g} s", limits.asleep_seconds);
  throw mishap_of_hang(places, how_long + "; to wait longer, see --timeout");
}

void PythonRanks::stop() {
  loaded_.reset();
  ask_servers({impl_request::Stop{}});
}

void PythonRanks::pass_on(const std::string& printed) const {
  if (!is_quiet_) std::fwrite(printed.data(), 1, printed.size(), stderr);
}

void PythonRanks::pass_on_once(const std::string& printed) {
  if (passed_on_once_.insert(printed).second) pass_on(printed);
}

void PythonRanks::report_versions(const ImplReply& reply) const {
  for (const auto& [name, version] : reply.versions) listener_.found_library(name, version);
}

Patience& PythonRanks::patience() {
  return patience_
      .try_emplace(world_.impl, platform_.options.timeout_seconds, settings_.has_given_timeout)
      .first->second;
}

}  // namespace ringbench
