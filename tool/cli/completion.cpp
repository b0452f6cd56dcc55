#include "tool/cli/completion.hpp"

#include "kernels/cpu/kernels.hpp"
#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/check/reading/rank_files.hpp"
#include "tool/cli/checking_options.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/model_layer_words.hpp"
#include "tool/formats/configs/embedded.hpp"
#include "tool/impl/impl_name.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/gpu_kernels.hpp"
#include "tool/verify/faults/faults.hpp"

namespace ringbench {
namespace {

using Words = std::vector<std::string>;

template <class Table>
Words names_in(const Table& table) {
  Words names;
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

Words built_in(std::string_view folder) {
  Words names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.folder == folder) names.emplace_back(file.name);
  }
  return names;
}

Words all_kernel_names() {
  Words names;
  for (const std::string_view name : cpu::instruction_set_names()) names.emplace_back(name);
  for (const GpuKernel& kernel : kGpuKernels) names.emplace_back(kernel.name);
  return names;
}

Words framework_names() {
  Words names;
  for (const Framework* framework : frameworks()) names.push_back(canonical(framework->name));
  return names;
}

// The names that a flag takes, with spaces between them. They come from the tables that the flag is
// parsed by.
std::string values_of(const Flag& flag) {
  const CaseField* field = find_case_field(flag.name);
  if (field != nullptr && field->member.kind == FieldKind::choice) {
    return join(field->member.names(), " ");
  }
  static const std::map<std::string_view, Words> values = {
      {"algorithm", names_in(algorithms())},
      {"allow", all_names<Allowance>()},
      {"config", built_in("suites")},
      {"device", all_names<DeviceKind>()},
      {"expect", built_in("hardware")},
      {"finetune", all_names<Finetune>()},
      {"framework", framework_names()},
      {"goal", all_names<Goal>()},
      {"hardware", built_in("hardware")},
      {"impl", built_in_impls()},
      {"inject", names_in(faults())},
      {"kernel", all_kernel_names()},
      {"loss", all_names<Loss>()},
      {"model", built_in("models")},
      {"model-layer", layer_kind_words()},
      {"offload", all_names<Offload>()},
      {"pattern", pattern_words()},
      {"phase", all_names<ModelPhase>()},
      {"rows", rows_words()},
      {"shards", shards_words()},
      {"transport", all_names<TransportKind>()},
      {"verdict", all_names<Verdict>()},
      {"weights", all_names<WeightFormat>()}};
  const auto found = values.find(flag.name);
  if (found == values.end()) return "";
  return join(found->second, " ");
}

bool takes_path(const Flag& flag) {
  return flag.value.ends_with("FILE") || flag.value.starts_with("FILE") || flag.value == "DIR" ||
         flag.value == "PATH";
}

// Each alias counts as a flag of its own, and so do the two that ask for help.
std::vector<Flag> flags_of(const Command& command) {
  std::vector<Flag> taken = {{.name = "help", .help = "Show common flags and examples"},
                             {.name = "help-all", .help = "Show every flag"}};
  for (Flag flag : flags()) {
    if (!flag.is_taken_by(command.id)) continue;
    taken.push_back(flag);
    flag.name = flag.alias;
    if (!flag.name.empty()) taken.push_back(flag);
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
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words= paths= listed=
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=${COMP_WORDS[COMP_CWORD - 2]}; fi
)";

// The end offers `words`, and files if `paths` is set, for the last item of a list.
constexpr std::string_view kBashEnd = R"(    esac ;;
  esac; fi
  if [[ $word == *,* ]]; then listed=${word%,*},; fi
  mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$words" -- "${word##*,}"; [[ $paths ]] && compgen -f -- "$word")
  if [[ $paths ]]; then compopt -o filenames 2>/dev/null || true; fi
}
complete -F _ringbench ringbench
)";

std::string bash_values_case(const Flag& flag) {
  std::string pattern = text("--{}", flag.name);
  if (!flag.alias.empty()) pattern += text("|--{}", flag.alias);
  const char* paths = takes_path(flag) ? "1" : "";
  return text("    {}) words='{}' paths={} ;;\n", pattern, values_of(flag), paths);
}

std::string bash_script() {
  std::string commands;
  for (const Command* command : kCommands) commands += text("{} ", command->name);
  commands += text("{} --help --version", kCompletionCommand);

  std::string script(kBashStart);
  script += text("  if ((COMP_CWORD == 1)); then words='{}'; else case $before in\n", commands);
  for (const Flag& flag : flags()) {
    if (!flag.is_switch()) script += bash_values_case(flag);
  }
  script += "    *) case ${COMP_WORDS[1]}:${word:--} in\n";
  script += text("    {}:*) words='{}' ;;\n", kCompletionCommand, kShells);
  for (const Command* command : kCommands) {
    const std::string names = join(names_in(flags_of(*command)), " --");
    script += text("    {}:-*) words='--{}' ;;\n", command->name, names);
    if (command->takes_positionals) script += text("    {}:*) paths=1 ;;\n", command->name);
  }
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
std::string zsh_action(const Flag& flag) {
  const std::string values = values_of(flag);
  if (!takes_path(flag)) {
    if (values.empty()) return " ";
    return "_sequence compadd - " + values;
  }
  if (values.empty()) return "_files";
  return text("{{compadd {}; _files}}", values);
}

std::string zsh_argument(const Flag& flag) {
  const std::string help = zsh_quoted(escaped(flag.help, "[]:"));
  if (flag.is_switch()) return text("\"--{}[{}]\"", flag.name, help);
  return text("\"--{}=[{}]:{}:{}\"", flag.name, help, flag.value, zsh_action(flag));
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
    for (const Flag& flag : flags_of(*command)) script += " \\\n      " + zsh_argument(flag);
    if (command->takes_positionals) script += " '*:file:_files'";
    script += " ;;\n";
  }
  script += text("    {}) compadd {} ;;\n", kCompletionCommand, kShells);
  script += kZshEnd;
  return script;
}

std::string fish_command(std::string_view name, std::string_view summary) {
  return text("complete -c ringbench -n __fish_use_subcommand -a {} -d '{}'\n", name,
              escaped(summary, "\\'"));
}

// The start of a line that applies only after the command has been typed.
std::string fish_within(std::string_view command) {
  return text("complete -c ringbench -n '__fish_seen_subcommand_from {}'", command);
}

std::string fish_flag(const Flag& flag) {
  std::string line = text(" -l {} -d '{}'", flag.name, escaped(flag.help, "\\'"));
  if (flag.is_switch()) return line;
  line += takes_path(flag) ? " -rF" : " -x";
  return line + text(" -a '{}'", values_of(flag));
}

std::string fish_script() {
  std::string script = "complete -c ringbench -f\n";
  for (const Command* command : kCommands) {
    script += fish_command(command->name, command->summary);
    const std::string within = fish_within(command->name);
    if (command->takes_positionals) script += within + " -F\n";
    for (const Flag& flag : flags_of(*command)) script += text("{}{}\n", within, fish_flag(flag));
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
