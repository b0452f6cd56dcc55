#include "tool/cli/completion.hpp"

#include "kernels/cpu/kernels.hpp"
#include "tool/check/sharding.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/formats/configs/embedded.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/verify/faults/faults.hpp"

namespace ringbench {
namespace {

using Words = std::vector<std::string_view>;

template <class Table>
Words names_in(const Table& table) {
  Words names;
  for (const auto& row : table) names.push_back(row.name);
  return names;
}

template <class Enum>
Words names_of() {
  Words names;
  for (const auto& spelling : spellings<Enum>()) add_once(names, name_of(spelling.value));
  return names;
}

Words built_in(std::string_view folder) {
  Words names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.folder == folder) names.push_back(file.name);
  }
  return names;
}

// The names that a flag takes, from the tables that it is parsed by, with spaces between.
std::string values_of(const Flag& flag) {
  static const std::map<std::string_view, Words> values = {
      {"algorithm", names_in(algorithms())},
      {"config", built_in("suites")},
      {"device", names_of<DeviceKind>()},
      {"dtype", names_of<DType>()},
      {"hardware", built_in("hardware")},
      {"inject", names_in(faults())},
      {"kernel", cpu::instruction_set_names()},
      {"layout", names_of<Layout>()},
      {"mask", names_of<Mask>()},
      {"model", built_in("models")},
      {"packing", names_of<Packing>()},
      {"pattern", names_of<Pattern>()},
      {"shards", {kShardingNames.begin(), kShardingNames.end()}},
      {"transport", names_of<TransportKind>()},
      {"verdict", names_of<Verdict>()}};
  const auto found = values.find(flag.name);
  return found != values.end() ? join(found->second, " ") : "";
}

bool takes_path(const Flag& flag) {
  return flag.value.ends_with("FILE") || flag.value.starts_with("FILE") || flag.value == "DIR" ||
         flag.value == "PATH";
}

// With aliases as flags of their own, and with those that ask for help.
std::vector<Flag> flags_of(const Command& command) {
  std::vector<Flag> taken = {{.name = "help", .help = "Show common flags and examples"},
                             {.name = "help-all", .help = "Show every flag"}};
  for (Flag flag : flags()) {
    if ((flag.commands & command.id) == 0) continue;
    taken.push_back(flag);
    flag.name = flag.alias;
    if (!flag.name.empty()) taken.push_back(flag);
  }
  return taken;
}

// Each of `special` gets a backslash.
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

std::string bash_script() {
  std::string commands, flag_lists, values;
  for (const Command* command : kCommands) {
    commands += text("{} ", command->name);
    flag_lists += text("    {}:-*) words='--{}' ;;\n", command->name,
                       join(names_in(flags_of(*command)), " --"));
    if (command->takes_positionals) flag_lists += text("    {}:*) paths=1 ;;\n", command->name);
  }
  for (const Flag& flag : flags()) {
    if (flag.value.empty()) continue;
    values +=
        text("    --{}{}{}) words='{}' paths={} ;;\n", flag.name, flag.alias.empty() ? "" : "|--",
             flag.alias, values_of(flag), takes_path(flag) ? "1" : "");
  }
  return text(R"(_ringbench() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD - 1]}} words= paths= listed=
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  if ((COMP_CWORD == 1)); then words='{0}{1} --help --version'; else case $before in
{2}    *) case ${{COMP_WORDS[1]}}:${{word:--}} in
    {1}:*) words='{3}' ;;
{4}    esac ;;
  esac; fi
  if [[ $word == *,* ]]; then listed=${{word%,*}},; fi
  mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$words" -- "${{word##*,}}"; [[ $paths ]] && compgen -f -- "$word")
  if [[ $paths ]]; then compopt -o filenames 2>/dev/null || true; fi
}}
complete -F _ringbench ringbench
)",
              commands, kCompletionCommand, values, kShells, flag_lists);
}

std::string zsh_argument(const Flag& flag) {
  const auto quoted = [](std::string_view words) { return escaped(words, "\\\"$`"); };
  const std::string help = escaped(flag.help, "[]:");
  if (flag.value.empty()) return text("\"--{}[{}]\"", flag.name, quoted(help));
  const std::string values = values_of(flag);
  std::string action = takes_path(flag) ? "_files" : " ";
  if (!values.empty()) {
    action = takes_path(flag) ? text("{{compadd {}; _files}}", values)
                              : text("_sequence compadd - {}", values);
  }
  return text("\"--{}=[{}]:{}:{}\"", flag.name, quoted(help), flag.value, action);
}

std::string zsh_script() {
  std::string commands, arguments;
  for (const Command* command : kCommands) {
    commands += text("    \"{}:{}\"\n", command->name, escaped(command->summary, "\\\"$`"));
    arguments += text("    {}) _arguments", command->name);
    for (const Flag& flag : flags_of(*command)) arguments += " \\\n      " + zsh_argument(flag);
    arguments += command->takes_positionals ? " '*:file:_files' ;;\n" : " ;;\n";
  }
  return text(R"(#compdef ringbench
_ringbench() {{
  local -a commands_=(
{0}    "{1}:{2}")
  if ((CURRENT == 2)); then _describe command commands_; return; fi
  shift words
  ((CURRENT--))
  case $words[1] in
{3}    {1}) compadd {4} ;;
  esac
}}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _ringbench "$@"; else compdef _ringbench ringbench; fi
)",
              commands, kCompletionCommand, kCompletionSummary, arguments, kShells);
}

std::string fish_script() {
  std::string script = "complete -c ringbench -f\n";
  const auto add_command = [&](std::string_view name, std::string_view summary) {
    script += text("complete -c ringbench -n __fish_use_subcommand -a {} -d '{}'\n", name,
                   escaped(summary, "\\'"));
    return text("complete -c ringbench -n '__fish_seen_subcommand_from {}'", name);
  };
  for (const Command* command : kCommands) {
    const std::string within = add_command(command->name, command->summary);
    if (command->takes_positionals) script += within + " -F\n";
    for (const Flag& flag : flags_of(*command)) {
      script += text("{} -l {} -d '{}'", within, flag.name, escaped(flag.help, "\\'"));
      if (!flag.value.empty())
        script += text(" {} -a '{}'", takes_path(flag) ? "-rF" : "-x", values_of(flag));
      script += '\n';
    }
  }
  const std::string within = add_command(kCompletionCommand, kCompletionSummary);
  return script + text("{} -a '{}'\n", within, kShells);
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
