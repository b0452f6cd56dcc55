#include "tool/cli/suite_options.hpp"

#include <filesystem>

#include "tool/cli/commands/commands.hpp"
#include "tool/formats/configs/suite.hpp"

namespace ringbench {
namespace {

Options options_of(const Suite& suite, const Suite::Flags& entries, bool within_case) {
  Options options;
  for (const auto& [key, value] : entries) {
    std::string_view name = trim(key);
    if (name.starts_with("--")) name.remove_prefix(2);
    const Flag& flag = require_flag(name, kRuns, "key in " + suite.source);
    if (flag.name == "config")
      refuse("{} names another suite, which a suite cannot do", suite.source);
    if (within_case && flag.group > Flag::kCheck) {
      refuse("{} in {} is for the whole run; move it out of \"cases\"", quote(key), suite.source);
    }
    const std::filesystem::path beside = std::filesystem::path(suite.folder) / value;
    std::error_code ignored;
    const bool is_path = flag.name == "inputs" || (flag.name == "model" && exists(beside, ignored));
    options.set(flag, is_path && !value.empty() ? beside.string() : value);
  }
  return options;
}

}  // namespace

SuiteOptions with_suite(const Options& command_line) {
  const auto name = command_line.word("config");
  if (!name) return {command_line, {command_line}};
  const Suite suite = load_suite(*name);
  const Options common = options_of(suite, suite.flags, false);
  SuiteOptions all{command_line.over(common)};
  for (const Suite::Flags& entry : suite.cases) {
    all.cases.push_back(command_line.over(options_of(suite, entry, true)).over(common));
  }
  if (all.cases.empty()) all.cases.push_back(all.run);
  return all;
}

}  // namespace ringbench
