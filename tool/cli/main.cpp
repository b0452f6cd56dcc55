// The entry point. It runs the command, or a worker, and turns an error into an exit code.
#include <fcntl.h>

#include <csignal>

#include "tool/cases/worker/worker.hpp"
#include "tool/cli/build.hpp"
#include "tool/cli/command_line.hpp"
#include "tool/cli/completion.hpp"
#include "tool/cli/help.hpp"
#include "tool/cli/launched.hpp"
#include "tool/formats/tensors/reading_hooks.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/launch/local/child.hpp"
#include "tool/launch/quota.hpp"
#include "tool/problem/version.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {
namespace {

const Command& command_named(const std::string& name) {
  std::vector<std::string> known;
  for (const Command* command : kCommands) {
    if (command->name == canonical(name)) return *command;
    known.emplace_back(command->name);
  }
  known.emplace_back(kCompletionCommand);
  refuse("the command is {}, not {}{}", join(known, ", ", " or "), quote(name),
         suggestion(name, known));
}

ExitCode print_and_succeed(std::string_view words) {
  print(words);
  return ExitCode::success;
}

bool starts_ranks(const CommandLine& line) {
  if (line.argv.size() < 2 || line.help) return false;
  return std::ranges::any_of(kCommands, [&](const Command* command) {
    return command->name == canonical(line.argv[1]) && (command->id & (kRuns | kDoctor)) != 0;
  });
}

// What `ringbench help` and `ringbench help COMMAND` print.
std::string requested_help(const std::vector<std::string>& argv) {
  if (argv.size() == 2) return general_help();
  if (canonical(argv[2]) == kCompletionCommand) return completion_help();
  return command_help(command_named(argv[2]), HelpDetail::common_flags);
}

ExitCode run_command(const CommandLine& line) {
  const std::vector<std::string>& argv = line.argv;
  if (argv.size() < 2) {
    std::fputs(general_help().c_str(), stderr);
    return ExitCode::bad_input;
  }
  const std::string& name = argv[1];
  if (canonical(name) == "--version") {
    return print_and_succeed(
        text("ringbench {} (commit {})\n{}", kVersion, kCommit, kBuildOptions));
  }
  if (canonical(name) == kCompletionCommand) {
    if (line.help) return print_and_succeed(completion_help());
    const std::string shell = argv.size() == 3 ? argv[2] : "";
    return print_and_succeed(completion_script(shell));
  }
  if (name == "help") return print_and_succeed(requested_help(argv));
  if (line.help && name.starts_with('-')) return print_and_succeed(general_help());

  const Command& command = command_named(name);
  if (line.help_all) return print_and_succeed(command_help(command, HelpDetail::all_flags));
  if (line.help) return print_and_succeed(command_help(command, HelpDetail::common_flags));
  return command.run(invocation_of(command, line));
}

ExitCode run(const std::vector<std::string>& argv) {
  if (argv.size() == 4 && argv[1] == kWorkerCommand) {
    run_as_child(static_cast<int>(parse_count("rank", argv[2], 0, kMaxRanks)),
                 static_cast<int>(parse_count("ranks", argv[3], 1, kMaxRanks)), serve_requests);
    return ExitCode::success;
  }
  const CommandLine line = parse_command_line(argv);
  if (!starts_ranks(line)) return run_command(line);
  const std::optional<Launcher> launcher = find_launcher();
  if (!launcher) return run_command(line);
  run_launched(*launcher, line, [&] { return run_command(line); });
}

// If one of the three were closed, the next file to be opened would take its place.
void occupy_standard_descriptors() {
  for (int fd = 0; fd <= 2; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace
}  // namespace ringbench

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only reporting can throw
  using namespace ringbench;
  occupy_standard_descriptors();
  reading_hooks = {.poll = throw_if_interrupted,
                   .free_memory_bytes = [] { return read_quota().free_memory_bytes; }};
  std::signal(SIGXFSZ, SIG_IGN);  // so that the write fails, and says why
  return static_cast<int>(exit_code_of([&] { return run({argv, argv + argc}); }));
}
