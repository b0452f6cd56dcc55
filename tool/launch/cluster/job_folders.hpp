// The folders in which jobs meet, and how one job is kept apart from another.
//
// Rank 0 makes `.ringbench-LAUNCHER-JOB-UID-NONCE`. The nonce is random, so no folder is ever used
// twice and none has to be replaced. The other ranks find it by the rest of its name. Two jobs that
// share the rest are rivals: a rank cannot know which of the two it belongs to.
#pragma once

#include <map>
#include <vector>

#include "tool/launch/cluster/heartbeat_file.hpp"
#include "tool/launch/cluster/launcher.hpp"

namespace ringbench {

// One job's folder.
struct JobFolder {
  std::filesystem::path path;

  std::filesystem::path stream(int from, int to) const;
  std::filesystem::path heartbeat(int rank) const;
  // A process leaves this file if another has taken its rank.
  std::filesystem::path contest() const { return path / "contested"; }

  // Makes NFS forget which names it did not find here.
  void refresh() const;
  void remove() const;

  auto operator<=>(const JobFolder&) const = default;
};

// Fails with errno's reason.
[[noreturn]] void cannot_meet_in(const std::filesystem::path& path);

// The folders in `parent` that have this job's name.
class JobFolders {
 public:
  JobFolders(const std::string& parent, JobName job);

  void require_writable_parent() const;
  // Makes a new folder for this job. It also removes this user's folders, of any job, whose rank 0
  // is known to be dead.
  JobFolder create() const;
  // The list may be a tenth of a second old. It leaves out other users' folders.
  const std::vector<JobFolder>& list();

  [[noreturn]] void refuse_rival() const;
  const JobName& job() const { return job_; }

 private:
  std::string prefix() const;
  std::string address_suffix() const;

  std::filesystem::path parent_;
  JobName job_;
  std::vector<JobFolder> listed_;
  std::optional<Stopwatch> since_listed_;
};

// Rank 0's watch for a rival while its ranks arrive. Once they have, a rival that comes later is
// refused by its own processes, and this job goes on.
class RivalWatch {
 public:
  RivalWatch(JobFolders folders, JobFolder own)
      : folders_(std::move(folders)), own_(std::move(own)) {}

  // Refuses to go on if a rival is alive, or if two processes have claimed one rank.
  void check();
  // Call it when all ranks have arrived. It checks for as long as a rival may still show itself.
  void finish();

 private:
  JobFolders folders_;
  JobFolder own_;
  std::map<JobFolder, HeartbeatReader> rivals_;
  bool undecided_ = false;  // Some rival's folder may or may not be a dead job's.
};

}  // namespace ringbench
