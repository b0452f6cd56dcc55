#include "tool/impl/python_server.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <span>
#include <thread>

#include "tool/base/clock.hpp"
#include "tool/impl/embedded_python.hpp"
#include "tool/launch/local/process.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// The server's descriptors (descriptors.py) follow the three standard ones, and end before this.
constexpr int kServersDescriptors = 7;

// The archive takes the place of the current folder, whose files must not shadow Python's modules.
constexpr const char* kServerProgram =
    "import sys\n"
    "if sys.version_info < (3, 9): sys.exit('it is Python %d.%d' % sys.version_info[:2])\n"
    "sys.path[:] = ['/proc/self/fd/4'] + [folder for folder in sys.path if folder]\n"
    "from ringbench_rank.server import main\n"
    "main()";

// Moves a descriptor above the numbers that the child will give to its own.
Descriptor out_of_the_way(int descriptor) {
  if (descriptor < 0) fail("cannot start Python: {}", last_system_error());
  Descriptor moved(fcntl(Descriptor(descriptor).get(), F_DUPFD_CLOEXEC, kServersDescriptors));
  if (!moved) fail("cannot start Python: {}", last_system_error());
  return moved;
}

Descriptor file_in_memory(const char* name, std::string_view content = {}) {
  Descriptor file = out_of_the_way(memfd_create(name, MFD_CLOEXEC));
  if (write(file.get(), content.data(), content.size()) != std::ssize(content))
    fail("cannot start Python: {}", last_system_error());
  return file;
}

// `descriptors` become the child's, from its standard output on.
pid_t spawn_python(const std::string& python, std::span<const int> descriptors) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (int i = 0; i < std::ssize(descriptors); ++i)
    posix_spawn_file_actions_adddup2(&files, descriptors[i], STDOUT_FILENO + i);

  // In a session of its own it gets no Ctrl-C, which is for the coordinator to act on.
  sigset_t none;
  sigemptyset(&none);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> arguments = {python, "-u", "-c", kServerProgram};
  pid_t pid = -1;
  const int error = posix_spawnp(&pid, python.c_str(), &files, &attributes,
                                 pointers_to(arguments).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    refuse("cannot be started: {}; choose one that has PyTorch with --python",
           std::generic_category().message(error));
  }
  return pid;
}

std::string read_range(const Descriptor& file, int64_t offset, int64_t bytes) {
  std::string content(bytes, '\0');
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = pread(file.get(), &content[done], bytes - done, offset + done);
    if (count <= 0) fail("cannot read what Python wrote");
    done += count;
  }
  return content;
}

}  // namespace

PythonServer::PythonServer(const std::string& python)
    : inputs_(file_in_memory("inputs")),
      outputs_(file_in_memory("outputs")),
      log_(file_in_memory("log")) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail("cannot start Python: {}", last_system_error());
  socket_ = MessageSocket(Descriptor(ends[0]));
  const Descriptor theirs = out_of_the_way(ends[1]);
  const Descriptor archive = file_in_memory("ringbench_rank.zip", embedded_python());
  pid_ = spawn_python(python, std::array{log_.get(), log_.get(), theirs.get(), archive.get(),
                                         inputs_.get(), outputs_.get()});
}

// SIGTERM lets the server end its descendants, which may have left its process group.
PythonServer::~PythonServer() {
  constexpr double kLongestWaitSeconds = 5;
  kill(-pid_, SIGTERM);
  for (const Stopwatch clock; waitpid(pid_, nullptr, WNOHANG) == 0;) {
    if (clock.seconds() > kLongestWaitSeconds) kill(-pid_, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::optional<std::string> PythonServer::receive(double seconds) {
  for (const Stopwatch clock;;) {
    socket_.transfer();
    if (auto message = socket_.take()) return message;
    const double left = seconds - clock.seconds();
    if (left <= 0 || socket_.closed()) return {};
    pollfd request = socket_.poll_request();
    poll(&request, 1, 1 + static_cast<int>(1e3 * left));
  }
}

std::string PythonServer::last_words() const {
  constexpr int64_t kMostBytes = 4096;
  const int64_t size = lseek(log_.get(), 0, SEEK_END);
  const int64_t bytes = std::min(size, kMostBytes);
  return split(trim(read_range(log_, size - bytes, bytes)), '\n').back();
}

std::shared_ptr<std::byte> PythonServer::map_inputs(int64_t bytes) {
  void* memory = MAP_FAILED;
  if (ftruncate(outputs_.get(), 0) == 0 && ftruncate(inputs_.get(), bytes) == 0)
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, inputs_.get(), 0);
  if (memory == MAP_FAILED)
    fail("cannot share {} of inputs with Python: {}", bytes_text(bytes), last_system_error());
  return {static_cast<std::byte*>(memory), [bytes](std::byte* data) { munmap(data, bytes); }};
}

std::string PythonServer::read_outputs(int64_t offset, int64_t bytes) const {
  return read_range(outputs_, offset, bytes);
}

}  // namespace ringbench
