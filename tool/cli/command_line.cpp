#include "tool/cli/command_line.hpp"

// Without std::regex, cxxopts compiles several times faster.
#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

namespace ringbench {
namespace {

constexpr std::string_view kHelpWord = "--help";
constexpr std::string_view kHelpAllWord = "--help-all";

// cxxopts would read -48 or -typo as a run of one-letter flags, of which ringbench has none. With
// this character in front, it passes such a word through whole.
constexpr char kOrdinaryWordMark = '\x01';

// "-" is standard input or output, and "-1" and "-.5" are numbers.
bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' && (word[1] < '0' || word[1] > '9');
}

// What lies between a flag's dashes and its '=' or its end.
std::string_view flag_name_in(std::string_view word) {
  word.remove_prefix(word.starts_with("--") ? 2 : 1);
  return word.substr(0, word.find('='));
}

// cxxopts matches names exactly, so a flag in any of its spellings is given its declared one.
std::string spelt_for_cxxopts(const std::string& word) {
  const std::string folded = canonical(word);
  if (folded == "-h" || folded == kHelpWord) return std::string(kHelpWord);
  if (folded == kHelpAllWord) return std::string(kHelpAllWord);
  if (!word.starts_with('-')) return word;
  if (const Flag* flag = find_flag(flag_name_in(word))) {
    return text("--{}{}", flag->name, word.substr(std::min(word.find('='), word.size())));
  }
  return kOrdinaryWordMark + word;
}

std::string unmarked(const std::string& word) {
  return word.starts_with(kOrdinaryWordMark) ? word.substr(1) : word;
}

// Every value stays text, because the conversions of cxxopts wrap and truncate (see values.hpp).
cxxopts::Options parser_of_all_flags() {
  cxxopts::Options parser("ringbench");
  for (const Flag& flag : flags()) {
    const auto value = cxxopts::value<std::string>();
    if (flag.is_switch()) value->implicit_value("true");
    parser.add_options()(std::string(flag.name), "", value);
  }
  parser.allow_unrecognised_options();
  return parser;
}

// Returns whether the word asks for help, which it does even in the place of a value.
bool record_help(CommandLine& line, std::string_view word) {
  if (word != kHelpWord && word != kHelpAllWord) return false;
  line.help = true;
  if (word == kHelpAllWord) line.help_all = true;
  return true;
}

std::vector<std::string> commands_that_take(const Flag& flag) {
  std::vector<std::string> names;
  for (const Command* command : kCommands) {
    if (flag.is_taken_by(command->id)) names.emplace_back(command->name);
  }
  return names;
}

[[noreturn]] void refuse_unknown_flag(std::string_view name, unsigned commands,
                                      std::string_view what) {
  const std::string dashes = what == "flag" ? "--" : "";  // A suite's keys have none.
  std::vector<std::string> known;
  for (const Flag& flag : flags()) {
    if (!flag.is_taken_by(commands)) continue;
    known.push_back(text("{}{}", dashes, flag.name));
    if (!flag.alias.empty()) known.push_back(text("{}{}", dashes, flag.alias));
  }
  const std::string typed = text("{}{}", dashes, name);
  std::string advice = suggestion(typed, known);
  if (advice.empty()) advice = "; see --help-all";
  refuse("unknown {}: {}{}", what, quote(typed), advice);
}

}  // namespace

std::optional<std::string> CommandLine::value_of(std::string_view flag) const {
  for (const GivenFlag& given : flags) {
    if (given.flag->name == flag) return given.value.value_or("");
  }
  return {};
}

bool CommandLine::is_on(std::string_view flag) const {
  return switch_value(value_of(flag).value_or("off")).value_or(false);
}

CommandLine parse_command_line(const std::vector<std::string>& argv) {
  CommandLine line{.argv = argv};
  if (argv.size() < 2) return line;

  // cxxopts skips its first word, which here is the command. The closing "--" becomes the value of
  // a last flag that has none, so that cxxopts never throws.
  std::vector<std::string> words;
  for (size_t i = 1; i < argv.size(); ++i) words.push_back(spelt_for_cxxopts(argv[i]));
  words.emplace_back("--");
  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), &std::string::c_str);
  cxxopts::Options parser = parser_of_all_flags();
  const cxxopts::ParseResult parsed =
      parser.parse(static_cast<int>(pointers.size()), pointers.data());

  record_help(line, words.front());
  for (const cxxopts::KeyValue& argument : parsed.arguments()) {
    record_help(line, argument.value());
    GivenFlag given{.flag = find_flag(argument.key()), .value = unmarked(argument.value())};
    // cxxopts takes the next word for the value even if it is a flag, as in --json --causal.
    if (given.value->starts_with("--")) given.value.reset();
    line.flags.push_back(std::move(given));
  }
  for (const std::string& word : parsed.unmatched()) {
    if (!record_help(line, word)) line.other_words.push_back(unmarked(word));
  }
  return line;
}

Invocation invocation_of(const Command& command, const CommandLine& line) {
  for (const std::string& word : line.other_words) {
    if (looks_like_flag(word)) refuse_unknown_flag(flag_name_in(word), command.id, "flag");
  }
  for (const GivenFlag& given : line.flags) {
    const Flag& flag = require_flag(given.flag->name, command.id, "flag");
    if (!given.value) refuse("--{} needs a value: --{} {}", flag.name, flag.name, flag.value);
  }
  if (!command.takes_positionals && !line.other_words.empty()) {
    refuse("{} takes only flags, not {}; lists are written without spaces, as 1,2,8", command.name,
           quote(line.other_words.front()));
  }
  Invocation invocation{.argv = line.argv, .positionals = line.other_words};
  for (const GivenFlag& given : line.flags) invocation.options.set(*given.flag, *given.value);
  return invocation;
}

const Flag& require_flag(std::string_view name, unsigned commands, std::string_view what) {
  const Flag* flag = find_flag(name);
  if (flag == nullptr) refuse_unknown_flag(name, commands, what);
  if (!flag->is_taken_by(commands)) {
    refuse("the {} --{} is only for {}", what, flag->name,
           join(commands_that_take(*flag), ", ", " and "));
  }
  return *flag;
}

}  // namespace ringbench
