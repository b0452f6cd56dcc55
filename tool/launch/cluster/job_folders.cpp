#include "tool/launch/cluster/job_folders.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

#include "tool/formats/files.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr std::string_view kFolderPrefix = ".ringbench-";
constexpr std::string_view kBeforeAddress = "-at-";

// A process that is waiting has seen a rival, and has been seen by it, within this time.
constexpr std::chrono::duration<double> kTimeToNotice(1);

// This user's folders in `parent` whose names start with `prefix`. Links are not followed.
std::vector<JobFolder> own_folders(const std::filesystem::path& parent, std::string_view prefix) {
  std::vector<JobFolder> folders;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(parent, error), end; entry != end;
       entry.increment(error)) {
    struct stat status{};
    if (entry->path().filename().string().starts_with(prefix) &&
        lstat(entry->path().c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
        status.st_uid == geteuid()) {
      folders.push_back({entry->path()});
    }
  }
  errno = error.value();
  if (error) cannot_meet_in(parent);
  return folders;
}

}  // namespace

std::filesystem::path JobFolder::stream(int from, int to) const {
  return path / text("{}-to-{}", from, to);
}

std::filesystem::path JobFolder::heartbeat(int rank) const { return path / text("{}-lives", rank); }

void JobFolder::refresh() const {
  const Descriptor refreshed(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// The folder is renamed first, so that no rank can add a file to what is being removed.
void JobFolder::remove() const {
  const std::filesystem::path old = path.parent_path() / text(".ringbench-{}.old", unique_word());
  if (rename(path.c_str(), old.c_str()) != 0) return;
  std::error_code ignored;
  std::filesystem::remove_all(old, ignored);
}

void cannot_meet_in(const std::filesystem::path& path) {
  fail(
      "cannot use {} to reach the other ranks: {}; give --rendezvous a folder that all hosts share",
      quote(path.string()), last_system_error());
}

// NFS forgets what it knew of a folder that is opened by name, but not of one opened as ".".
JobFolders::JobFolders(const std::string& parent, JobName job)
    : parent_((std::filesystem::absolute(parent) / "").lexically_normal().parent_path()),
      job_(std::move(job)) {}

std::string JobFolders::prefix() const {
  return text("{}{}-{}-", kFolderPrefix, job_.name, geteuid());
}

std::string JobFolders::address_suffix() const {
  if (job_.master_address.empty()) return "";
  return text("{}{:016x}", kBeforeAddress, std::hash<std::string>()(job_.master_address));
}

void JobFolders::require_writable_parent() const {
  if (access(parent_.c_str(), W_OK) != 0) cannot_meet_in(parent_);
}

JobFolder JobFolders::create() const {
  require_writable_parent();
  for (const JobFolder& folder : own_folders(parent_, kFolderPrefix)) {
    if (HeartbeatReader(folder.heartbeat(0)).look() == Liveness::dead) folder.remove();
  }
  JobFolder folder{parent_ / (prefix() + unique_word() + address_suffix())};
  if (mkdir(folder.path.c_str(), 0700) != 0) cannot_meet_in(folder.path);
  return folder;
}

const std::vector<JobFolder>& JobFolders::list() {
  constexpr double kSecondsBetweenListings = 0.1;
  if (since_listed_ && since_listed_->seconds() < kSecondsBetweenListings) return listed_;
  listed_ = own_folders(parent_, prefix());
  // A process that has no address, or a folder that has none, may belong to any job of this name.
  std::erase_if(listed_, [&](const JobFolder& folder) {
    const std::string name = folder.path.filename();
    return name.find(kBeforeAddress) != std::string::npos && !name.ends_with(address_suffix());
  });
  since_listed_ = Stopwatch();
  return listed_;
}

void JobFolders::refuse_rival() const {
  refuse("another running job meets in {}, and the two cannot be told apart; {}",
         quote(parent_.string()), job_.clash_advice);
}

void RivalWatch::check() {
  own_.refresh();
  bool clash = static_cast<bool>(open_own(own_.contest(), O_RDONLY));
  undecided_ = false;
  for (const JobFolder& folder : folders_.list()) {
    if (folder == own_) continue;
    folder.refresh();
    const Liveness rank_0 = rivals_.try_emplace(folder, folder.heartbeat(0)).first->second.look();
    clash |= is_alive(rank_0);
    undecided_ |= rank_0 == Liveness::undecided;
  }
  if (!clash) return;
  // A rival that is still meeting may hold ranks of this job, so it has to see this one and stop.
  std::this_thread::sleep_for(kTimeToNotice);
  folders_.refuse_rival();
}

// Unless the job's name is unique, a rank that has arrived may be a rival's, whose rank 0 and whose
// namesake in this job are both a little late.
void RivalWatch::finish() {
  const double least_seconds = folders_.job().unique ? 0 : kTimeToNotice.count();
  for (const Stopwatch waited;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    const bool long_enough = waited.seconds() >= least_seconds;
    check();
    if (long_enough && !undecided_) return;
    throw_if_interrupted();
  }
}

}  // namespace ringbench
