// The coordinator's hold on the ranks of users' functions. The workers and their interpreters last
// for the whole run. Ranks are started afresh for another function or world, since a module may
// remember either, and after one has crashed or hung.
#pragma once

#include <set>

#include "tool/cases/machine/platform.hpp"
#include "tool/cases/workers.hpp"
#include "tool/impl/impl_settings.hpp"
#include "tool/impl/patience.hpp"

namespace ringbench {

class PythonRanks {
 public:
  struct Listener {
    std::function<void()> tick;
    std::function<void(const std::string& name, const std::string& version)> found_library;
  };

  // `count` is the size of the largest world. This refuses an interpreter that cannot be used.
  PythonRanks(const Platform& platform, const ImplSettings& settings, int count, Listener listener);

  int count() const { return count_; }
  Workers& workers() { return *workers_; }

  // Whether what the ranks print is dropped, and not passed on to standard error.
  void set_quiet(bool is_quiet) { is_quiet_ = is_quiet; }

  // These two throw a Mishap if a rank fails or hangs. The first does nothing if the ranks that the
  // case needs are there. The second gives a reply for each rank of the loaded world.
  ImplDescription load(const Case& c, const Placement& placement);
  std::vector<ImplReply> ask(const Case& c, const ImplRequest& request);

  // Ends the ranks, so that the next case gets new ones.
  void stop();

 private:
  using Replies = std::vector<ImplReply>;

  // What the ranks were started for.
  struct World {
    std::string impl;
    int ranks = 0;
    int groups = 0;
    bool operator==(const World&) const = default;
  };

  struct Waited {
    Replies replies;
    double seconds = 0;
    double asleep_seconds = 0;  // The longest time for which all the running ranks slept.
  };

  Waited wait_for(ImplRequest request, const WaitLimits& limits, bool stops_at_failure);
  Replies ask_servers(const ImplRequest& request);
  Waited ask_ranks(const ImplRequest& request, const WaitLimits& limits);
  [[noreturn]] void give_up_on(const Waited& hung, const WaitLimits& limits);
  void pass_on(const std::string& printed) const;
  void pass_on_once(const std::string& printed);
  void report_versions(const ImplReply& reply) const;
  Patience& patience();

  const Platform& platform_;
  const ImplSettings& settings_;
  int count_;
  Listener listener_;
  std::unique_ptr<Workers> workers_;
  World world_;
  std::optional<ImplDescription> loaded_;  // It is set while the ranks of `world_` are there.
  std::map<std::string, Patience> patience_;
  std::set<std::string> passed_on_once_;
  bool is_quiet_ = false;
};

}  // namespace ringbench
