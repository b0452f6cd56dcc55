#include <fcntl.h>

#include "tool/cli/commands.hpp"
#include "tool/device/gpus.hpp"
#include "tool/problem/version.hpp"
#include "tool/report/terminal.hpp"
#include "tool/run/worker.hpp"

namespace ringbench {
namespace {

const Command& command_named(const std::string& name) {
  std::vector<std::string> known;
  for (const Command* command : kCommands) {
    if (command->name == canonical(name)) return *command;
    known.emplace_back(command->name);
  }
  refuse("the command is {}, not {}{}", join(known, ", ", " or "), quote(name),
         suggestion(name, known));
}

ExitCode shown(std::string_view words) {
  print(words);
  return ExitCode::success;
}

ExitCode run(const std::vector<std::string>& argv) {
  const auto has = [&](std::string_view flag) {
    return std::ranges::any_of(argv,
                               [&](const std::string& word) { return canonical(word) == flag; });
  };
  if (argv.size() == 4 && argv[1] == kWorkerCommand) {
    serve(static_cast<int>(parse_count("rank", argv[2], 0, kMaxRanks)),
          static_cast<int>(parse_count("ranks", argv[3], 1, kMaxRanks)));
    return ExitCode::success;
  }
  if (argv.size() < 2) {
    std::fputs(general_help().c_str(), stderr);
    return ExitCode::bad_input;
  }
  if (argv[1] == "--version") {
    return shown(
        text("ringbench {} ({} CUDA)\n", kVersion, built_with_cuda() ? "with" : "without"));
  }
  const bool help = has("--help") || has("-h") || has("--help-all");
  if (argv[1] == "help" && argv.size() > 2)
    return shown(command_help(command_named(argv[2]), false));
  if (argv[1] == "help" || (help && argv[1].starts_with('-'))) return shown(general_help());
  const Command& command = command_named(argv[1]);
  if (help) return shown(command_help(command, has("--help-all")));
  return command.run(parse_command_line(command, argv));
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
  try {
    return static_cast<int>(run({argv, argv + argc}));
  } catch (const Error& error) {
    tell(error.code() == ExitCode::interrupted ? "stopped" : "error", error.what());
    return static_cast<int>(error.code());
  } catch (const std::bad_alloc&) {
    tell("error", "out of memory");
  } catch (const std::exception& error) {
    tell("error", error.what());
  }
  return static_cast<int>(ExitCode::broken);
}
