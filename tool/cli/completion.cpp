#include "tool/cli/completion.hpp"

#include "tool/cli/commands/commands.hpp"
#include "tool/cli/flag_help.hpp"
#include "tool/cli/flag_names.hpp"

namespace ringbench {
namespace {

// What a shell needs to know of one flag of one command.
struct CompletedFlag {
  std::string_view name;
  FlagHelp help;
  std::string names;  // Those that its value may be, with spaces between them.

  bool is_switch() const { return help.value.empty(); }
  bool takes_path() const {
    return help.value.find("FILE") != std::string::npos || help.value == "DIR" ||
           help.value == "PATH";
  }
  // A word among numbers, as in --chunk none, is the whole value.
  bool takes_list_of_names() const { return help.takes_list() && !help.value.starts_with("N,"); }
};

// Each alias counts as a flag of its own, and so do the two that ask for help.
std::vector<CompletedFlag> flags_of(const Command& command) {
  std::vector<CompletedFlag> taken = {
      {.name = "help", .help = {.summary = "Show examples and common flags"}},
      {.name = "help-all", .help = {.summary = "Explain every flag"}}};
  for (const Flag& flag : flags()) {
    if (!flag.is_taken_by(command.id)) continue;
    CompletedFlag completed{.name = flag.name,
                            .help = help_of(flag, command.id),
                            .names = join(names_usable_here(flag, command.id), " ")};
    taken.push_back(completed);
    completed.name = flag.alias;
    if (!completed.name.empty()) taken.push_back(completed);
  }
  return taken;
}

// Puts a backslash before each character that is in `special`.
std::string escaped(std::string_view words, std::string_view special) {
  std::string result;
  for (const char c : words) {
    if (special.find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

constexpr std::string_view kShells = "bash zsh fish";
constexpr std::string_view kCompletionSummary = "Print a shell's completion script";

// The start of the function finds the word being typed and the one before it. Bash makes three
// words of --flag=value.
constexpr std::string_view kBashStart = R"(_ringbench() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words= paths= list= listed=
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=${COMP_WORDS[COMP_CWORD - 2]}; fi
)";

// The end offers `words`, and files if `paths` is set. In a `list` it completes the last item.
constexpr std::string_view kBashEnd = R"(    esac ;;
  esac; fi
  if [[ $list && $word == *,* ]]; then listed=${word%,*}, word=${word##*,}; fi
  mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$words" -- "$word"; [[ $paths ]] && compgen -P "$listed" -f -- "$word")
  if [[ $paths ]]; then compopt -o filenames 2>/dev/null || true; fi
}
complete -F _ringbench ringbench
)";

std::string bash_values_case(const Command& command, const CompletedFlag& flag) {
  std::string line = text("    {}:--{}) words='{}'", command.name, flag.name, flag.names);
  if (flag.takes_path()) line += " paths=1";
  if (flag.takes_list_of_names()) line += " list=1";
  return line + " ;;\n";
}

std::string bash_script() {
  std::string commands;
  std::string values_cases;
  std::string other_cases = text("    {}:*) words='{}' ;;\n", kCompletionCommand, kShells);
  for (const Command* command : kCommands) {
    commands += text("{} ", command->name);
    std::vector<std::string_view> names;
    for (const CompletedFlag& flag : flags_of(*command)) {
      names.push_back(flag.name);
      if (!flag.is_switch()) values_cases += bash_values_case(*command, flag);
    }
    other_cases += text("    {}:-*) words='--{}' ;;\n", command->name, join(names, " --"));
    if (command->takes_files) other_cases += text("    {}:*) paths=1 ;;\n", command->name);
  }

  std::string script(kBashStart);
  script += text("  if ((COMP_CWORD == 1)); then words='{}{} --help --version'\n", commands,
                 kCompletionCommand);
  script += "  else case ${COMP_WORDS[1]}:$before in\n" + values_cases;
  script += "    *) case ${COMP_WORDS[1]}:${word:--} in\n" + other_cases;
  script += kBashEnd;
  return script;
}

constexpr std::string_view kZshStart = R"(#compdef ringbench
_ringbench() {
  local -a commands_=(
)";

// After the command's name, the words are shifted so that _arguments sees it as the program.
constexpr std::string_view kZshMiddle =
    R"(  if ((CURRENT == 2)); then _describe command commands_; return; fi
  shift words
  ((CURRENT--))
  case $words[1] in
)";

// The script works both when it is sourced and when zsh loads it as a function.
constexpr std::string_view kZshEnd = R"(  esac
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _ringbench "$@"; else compdef _ringbench ringbench; fi
)";

std::string zsh_quoted(std::string_view words) { return escaped(words, "\\\"$`"); }

// How _arguments completes the flag's value. A space means that there is nothing to offer.
std::string zsh_action(const CompletedFlag& flag) {
  if (flag.takes_path() && flag.names.empty()) return "_files";
  if (flag.takes_path()) {
    const char* skip_earlier_items = flag.takes_list_of_names() ? "compset -P '*,'; " : "";
    return text("{{{}compadd {}; _files}}", skip_earlier_items, flag.names);
  }
  if (flag.names.empty()) return " ";
  if (flag.takes_list_of_names()) return "_sequence compadd - " + flag.names;
  return text("({})", flag.names);
}

std::string zsh_argument(const CompletedFlag& flag) {
  const std::string help = zsh_quoted(escaped(flag.help.summary, "[]:"));
  if (flag.is_switch()) return text("\"--{}[{}]\"", flag.name, help);
  return text("\"--{}=[{}]:{}:{}\"", flag.name, help, flag.help.value, zsh_action(flag));
}

std::string zsh_script() {
  std::string script(kZshStart);
  for (const Command* command : kCommands) {
    script += text("    \"{}:{}\"\n", command->name, zsh_quoted(command->summary));
  }
  script += text("    \"{}:{}\")\n", kCompletionCommand, kCompletionSummary);
  script += kZshMiddle;
  for (const Command* command : kCommands) {
    script += text("    {}) _arguments", command->name);
    for (const CompletedFlag& flag : flags_of(*command))
      script += " \\\n      " + zsh_argument(flag);
    if (command->takes_files) {
      script += " '*:file:_files'";
    } else if (!command->arguments.empty()) {
      script += text(" '*:{}: '", command->arguments);
    }
    script += " ;;\n";
  }
  script += text("    {}) compadd {} ;;\n", kCompletionCommand, kShells);
  script += kZshEnd;
  return script;
}

// The first function says whether a command has been typed. The second puts a list's earlier items
// before each of its arguments, and the third lists the files that could be the last item.
constexpr std::string_view kFishStart = R"(function __ringbench_in
  set -l words (commandline -opc)
  test "$words[2]" = $argv[1]
end
function __ringbench_items
  set -l listed (commandline -ct | string replace -r -- '^--[^=]*=' '' | string match -r -- '.*,')
  printf '%s\n' "$listed"$argv
end
function __ringbench_files
  __fish_complete_path (commandline -ct | string replace -r -- '^(.*,|--[^=]*=)' '') ''
end
complete -c ringbench -f
)";

std::string fish_command(std::string_view name, std::string_view summary) {
  return text("complete -c ringbench -n __fish_use_subcommand -a {} -d '{}'\n", name,
              escaped(summary, "\\'"));
}

// The start of a line that applies only after the command has been typed.
std::string fish_within(std::string_view command) {
  return text("complete -c ringbench -n '__ringbench_in {}'", command);
}

std::string fish_flag(const CompletedFlag& flag) {
  std::string line = text(" -l {} -d '{}'", flag.name, escaped(flag.help.summary, "\\'"));
  if (flag.is_switch()) return line;
  if (flag.takes_list_of_names()) {
    const char* files = flag.takes_path() ? " (__ringbench_files)" : "";
    return line + text(" -x -a '(__ringbench_items {}{})'", flag.names, files);
  }
  return line + text(" {} -a '{}'", flag.takes_path() ? "-rF" : "-x", flag.names);
}

std::string fish_script() {
  std::string script(kFishStart);
  for (const Command* command : kCommands) {
    script += fish_command(command->name, command->summary);
    const std::string within = fish_within(command->name);
    if (command->takes_files) script += within + " -F\n";
    for (const CompletedFlag& flag : flags_of(*command))
      script += text("{}{}\n", within, fish_flag(flag));
  }
  script += fish_command(kCompletionCommand, kCompletionSummary);
  return script + text("{} -a '{}'\n", fish_within(kCompletionCommand), kShells);
}

}  // namespace

std::string completion_script(std::string_view shell) {
  if (canonical(shell) == "bash") return bash_script();
  if (canonical(shell) == "zsh") return zsh_script();
  if (canonical(shell) == "fish") return fish_script();
  refuse("{} takes one shell: bash, zsh or fish", kCompletionCommand);
}

std::string completion_help() {
  return text(
      "ringbench {0}: {1}\n\n"
      "  source <(ringbench {0} bash)\n"
      "  source <(ringbench {0} zsh)\n"
      "  ringbench {0} fish | source\n",
      kCompletionCommand, kCompletionSummary);
}

}  // namespace ringbench
