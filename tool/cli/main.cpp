#include <fcntl.h>

#include <csignal>

#include "tool/cases/worker/worker.hpp"
#include "tool/cli/build.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/completion.hpp"
#include "tool/cli/launched.hpp"
#include "tool/launch/local/child.hpp"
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

ExitCode shown(std::string_view words) {
  print(words);
  return ExitCode::success;
}

bool has(const std::vector<std::string>& argv, std::string_view flag) {
  return std::ranges::any_of(argv,
                             [&](const std::string& word) { return canonical(word) == flag; });
}

bool asks_for_help(const std::vector<std::string>& argv) {
  return has(argv, "--help") || has(argv, "-h") || has(argv, "--help-all");
}

bool starts_ranks(const std::vector<std::string>& argv) {
  return argv.size() > 1 && !asks_for_help(argv) &&
         std::ranges::any_of(kCommands, [&](const Command* command) {
           return command->name == canonical(argv[1]) && (command->id & (kRuns | kDoctor)) != 0;
         });
}

ExitCode run_command(const std::vector<std::string>& argv) {
  if (argv.size() < 2) {
    std::fputs(general_help().c_str(), stderr);
    return ExitCode::bad_input;
  }
  if (canonical(argv[1]) == "--version") {
    return shown(text("ringbench {} (commit {})\n{}", kVersion, kCommit, kBuildOptions));
  }
  const bool help = asks_for_help(argv);
  if (canonical(argv[1]) == kCompletionCommand) {
    if (help) return shown(completion_help());
    return shown(completion_script(argv.size() == 3 ? argv[2] : ""));
  }
  if (argv[1] == "help" && argv.size() > 2 && canonical(argv[2]) == kCompletionCommand)
    return shown(completion_help());
  if (argv[1] == "help" && argv.size() > 2)
    return shown(command_help(command_named(argv[2]), false));
  if (argv[1] == "help" || (help && argv[1].starts_with('-'))) return shown(general_help());
  const Command& command = command_named(argv[1]);
  if (help) return shown(command_help(command, has(argv, "--help-all")));
  return command.run(parse_command_line(command, argv));
}

ExitCode run(const std::vector<std::string>& argv) {
  if (argv.size() == 4 && argv[1] == kWorkerCommand) {
    run_as_child(static_cast<int>(parse_count("rank", argv[2], 0, kMaxRanks)),
                 static_cast<int>(parse_count("ranks", argv[3], 1, kMaxRanks)), serve_requests);
    return ExitCode::success;
  }
  const std::optional<Launcher> launcher = find_launcher();
  if (!launcher) return run_command(argv);
  return run_launched(*launcher, argv, starts_ranks(argv), [&] { return run_command(argv); });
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
  std::signal(SIGXFSZ, SIG_IGN);  // so that the write fails, and says why
  return static_cast<int>(exit_code_of([&] { return run({argv, argv + argc}); }));
}
