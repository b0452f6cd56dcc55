// cxxopts splits the words. Values stay text, because its own conversions wrap and truncate.
#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

#include "tool/cli/commands/commands.hpp"

namespace ringbench {
namespace {

bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' && (word[1] < '0' || word[1] > '9');
}

// Gives each flag its declared spelling, and refuses what cxxopts would misread.
std::vector<std::string> normalised(const Command& command, const std::vector<std::string>& argv,
                                    std::vector<std::string>& positionals) {
  std::vector<std::string> words = {argv[0]};
  for (size_t i = 2; i < argv.size(); ++i) {
    const std::string& word = argv[i];
    if (!looks_like_flag(word)) {
      positionals.push_back(word);
      continue;
    }
    const size_t equals = std::min(word.find('='), word.size());
    const size_t dashes = word.starts_with("--") ? 2 : 1;
    const Flag& flag = require_flag(word.substr(dashes, equals - dashes), command.id, "flag");
    words.push_back(text("--{}{}", flag.name, word.substr(equals)));
    if (flag.value.empty() || equals < word.size()) continue;
    if (i + 1 == argv.size() || argv[i + 1].starts_with("--")) {
      refuse("--{} needs a value: --{} {}", flag.name, flag.name, flag.value);
    }
    words.push_back(argv[++i]);
  }
  return words;
}

}  // namespace

const Flag& require_flag(std::string_view name, unsigned commands, std::string_view what) {
  const Flag* flag = find_flag(name);
  if (flag != nullptr && (flag->commands & commands) != 0) return *flag;
  std::vector<std::string> known;
  if (flag != nullptr) {
    for (const Command* command : kCommands) {
      if ((flag->commands & command->id) != 0) known.emplace_back(command->name);
    }
    refuse("the {} --{} is only for {}", what, flag->name, join(known, ", ", " and "));
  }
  const std::string_view dashes = what == "flag" ? "--" : "";
  for (const Flag& other : flags()) {
    if ((other.commands & commands) == 0) continue;
    known.push_back(text("{}{}", dashes, other.name));
    if (!other.alias.empty()) known.push_back(text("{}{}", dashes, other.alias));
  }
  const std::string typed = text("{}{}", dashes, name);
  const std::string nearest = suggestion(typed, known);
  refuse("unknown {}: {}{}", what, quote(typed), nearest.empty() ? "; see --help-all" : nearest);
}

Invocation parse_command_line(const Command& command, const std::vector<std::string>& argv) {
  Invocation invocation{argv};
  const std::vector<std::string> words = normalised(command, argv, invocation.positionals);
  if (!command.takes_positionals && !invocation.positionals.empty()) {
    refuse("{} takes only flags, not {}; lists are written without spaces, as 1,2,8", command.name,
           quote(invocation.positionals.front()));
  }

  cxxopts::Options parser("ringbench");
  for (const Flag& flag : flags()) {
    const auto value = cxxopts::value<std::string>();
    parser.add_options()(std::string(flag.name), "",
                         flag.value.empty() ? value->implicit_value("true") : value);
  }
  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), &std::string::c_str);
  const cxxopts::ParseResult parsed =
      parser.parse(static_cast<int>(pointers.size()), pointers.data());
  for (const cxxopts::KeyValue& given : parsed.arguments()) {
    invocation.options.set(*find_flag(given.key()), given.value());
  }
  return invocation;
}

}  // namespace ringbench
