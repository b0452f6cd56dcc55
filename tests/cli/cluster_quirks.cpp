// Preloaded into ringbench, this gives one machine two habits of a cluster.
//
// - Like libfabric on AWS's EFA before Linux 5.13, it aborts a process that forks.
// - Like an NFS client, it remembers that rank 0's answer to rank 1 was missing, until the ranks'
//   folder is opened. It creates the file "missed" when it starts to remember.
#undef _FORTIFY_SOURCE  // which would define open() itself
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <string_view>

namespace {

std::atomic<bool> answer_was_missing = false;

__attribute__((constructor)) void forbid_forks() { pthread_atfork(std::abort, nullptr, nullptr); }

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
extern "C" int open(const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);

  const std::string_view path = name;
  const bool through_folder = path.find("/.ringbench-") != std::string_view::npos;
  const bool is_answer = through_folder && path.ends_with("/0-to-1");
  if (is_answer && answer_was_missing) {
    errno = ENOENT;
    return -1;
  }
  const int file = openat(AT_FDCWD, name, flags, mode);
  if (through_folder && (flags & O_DIRECTORY) != 0) answer_was_missing = false;
  if (is_answer && file < 0) {
    answer_was_missing = true;
    close(openat(AT_FDCWD, "missed", O_WRONLY | O_CREAT, 0600));
  }
  return file;
}
