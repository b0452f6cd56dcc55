#include "tool/cli/command_line.hpp"

// Without std::regex, cxxopts compiles several times faster.
#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

namespace ringbench {
namespace {

// This goes before every word that is not a flag. Otherwise cxxopts would read -48 or -typo as a
// run of one-letter flags, of which ringbench has none.
constexpr char kLiteralMark = '\x01';

// This stands in for a value that is missing, because cxxopts would take the next flag in its
// place.
constexpr const char* kMissingValue = "missing";

// "-" is standard input or output, and "-1" and "-.5" are numbers.
bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' && (word[1] < '0' || word[1] > '9');
}

// What lies between a flag's dashes and its '=' or its end.
std::string_view flag_name_in(std::string_view word) {
  word.remove_prefix(word.starts_with("--") ? 2 : 1);
  return word.substr(0, word.find('='));
}

// cxxopts matches names exactly, so a flag in any of its spellings is given its declared one. The
// first word is the command, which cxxopts skips.
std::vector<std::string> spelt_for_cxxopts(const std::vector<std::string>& argv) {
  std::vector<std::string> words = {argv[1]};
  for (size_t i = 2; i < argv.size(); ++i) {
    const std::string& word = argv[i];
    const Flag* flag = looks_like_flag(word) ? find_flag(flag_name_in(word)) : nullptr;
    if (flag == nullptr) {
      words.push_back(kLiteralMark + word);
    } else if (const size_t equals = word.find('='); equals != std::string::npos) {
      words.push_back(text("--{}={}{}", flag->name, kLiteralMark, word.substr(equals + 1)));
    } else {
      words.push_back(text("--{}", flag->name));
      if (flag->is_switch()) continue;
      const bool has_value = i + 1 < argv.size() && !argv[i + 1].starts_with("--");
      words.push_back(has_value ? kLiteralMark + argv[++i] : kMissingValue);
    }
  }
  return words;
}

// Every value stays text, because the conversions of cxxopts wrap and truncate (see values.hpp).
cxxopts::Options parser_of_all_flags() {
  cxxopts::Options parser("ringbench");
  for (const Flag& flag : flags()) {
    const auto value = cxxopts::value<std::string>();
    if (flag.is_switch()) value->implicit_value(text("{}true", kLiteralMark));
    parser.add_options()(std::string(flag.name), "", value);
  }
  parser.allow_unrecognised_options();
  return parser;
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

  // A word asks for help even in the place of the command or of a value.
  for (size_t i = 1; i < argv.size(); ++i) {
    const std::string word = canonical(argv[i]);
    line.help_all |= word == "--help-all";
    line.help |= word == "--help" || word == "-h" || line.help_all;
  }

  const std::vector<std::string> words = spelt_for_cxxopts(argv);
  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), &std::string::c_str);
  cxxopts::Options parser = parser_of_all_flags();
  const cxxopts::ParseResult parsed =
      parser.parse(static_cast<int>(pointers.size()), pointers.data());

  for (const cxxopts::KeyValue& argument : parsed.arguments()) {
    GivenFlag given{.flag = find_flag(argument.key())};
    if (argument.value() != kMissingValue) given.value = argument.value().substr(1);
    line.flags.push_back(std::move(given));
  }
  for (const std::string& word : parsed.unmatched()) line.other_words.push_back(word.substr(1));
  return line;
}

Invocation invocation_of(const Command& command, const CommandLine& line) {
  for (const GivenFlag& given : line.flags) {
    const Flag& flag = require_flag(given.flag->name, command.id, "flag");
    if (!given.value) refuse("--{} needs a value: --{} {}", flag.name, flag.name, flag.value);
  }
  for (const std::string& word : line.other_words) {
    if (looks_like_flag(word)) refuse_unknown_flag(flag_name_in(word), command.id, "flag");
  }
  if (command.arguments.empty() && !line.other_words.empty()) {
    const std::string& word = line.other_words.front();
    if (word.ends_with(".py") && find_flag("impl")->is_taken_by(command.id)) {
      refuse("{} takes only flags, not {}; give a function's file with --impl", command.name,
             quote(word));
    }
    refuse("{} takes only flags, not {}; lists are written without spaces, as 1,2,8", command.name,
           quote(word));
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
