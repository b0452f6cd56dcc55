#include "tool/cli/suite_options.hpp"

#include <filesystem>

#include "tool/cli/algorithm_options.hpp"
#include "tool/cli/command_line.hpp"
#include "tool/cli/impl_names.hpp"
#include "tool/formats/configs/suite.hpp"

namespace ringbench {
namespace {

enum class SuitePart { top_level, one_case };

const Flag& flag_for_key(const Suite& suite, const std::string& key, SuitePart part) {
  std::string_view name = trim(key);
  if (name.starts_with("--")) name.remove_prefix(2);
  const Flag& flag = require_flag(name, kRuns, "key in " + suite.source);
  if (flag.name == "config") {
    refuse("{} names another suite, which a suite cannot do", suite.source);
  }
  if (part == SuitePart::one_case && !flag.varies_by_case()) {
    refuse("{} in {} is for the whole run; move it out of \"cases\"", quote(key), suite.source);
  }
  return flag;
}

// A path in a suite is relative to the suite's folder. A model is a path only if that file exists,
// since it may also be the name of a preset. An interpreter without a '/' is found on the PATH.
std::string with_suite_folder(const Suite& suite, const Flag& flag, const std::string& value) {
  if (value.empty()) return value;
  if (flag.name == "impl") return join(impl_names(value, suite.folder), ",");
  const std::filesystem::path beside = std::filesystem::path(suite.folder) / value;
  std::error_code ignored;
  if (flag.name == "inputs" || (flag.name == "model" && exists(beside, ignored)) ||
      (flag.name == "python" && value.find('/') != std::string::npos)) {
    return beside.string();
  }
  return value;
}

Options options_of(const Suite& suite, const Suite::Flags& entries, SuitePart part) {
  Options options;
  for (const auto& [key, value] : entries) {
    const Flag& flag = flag_for_key(suite, key, part);
    options.set(flag, with_suite_folder(suite, flag, value));
  }
  return options;
}

bool names_only_functions(const Options& options) {
  const auto chooses_cases = [&](const Flag& flag) {
    if (!options.has(flag.name) || flag.name == "impl") return false;
    if (flag.name == "algorithm") return canonical(options.view(flag.name)) != kNoAlgorithm;
    return describes_case(flag);
  };
  return options.has("impl") && std::ranges::none_of(flags(), chooses_cases);
}

std::optional<Suite> suite_of(const Options& command_line, const std::string& suite_for_impl) {
  if (const auto name = command_line.word("config")) return load_suite(*name);
  if (suite_for_impl.empty() || !names_only_functions(command_line)) return {};
  return built_in_suite(suite_for_impl);
}

}  // namespace

SuiteOptions with_suite(const Options& command_line, const std::string& suite_for_impl) {
  const std::optional<Suite> found = suite_of(command_line, suite_for_impl);
  if (!found) return {.run = command_line, .cases = {command_line}};
  const Suite& suite = *found;
  if (std::ssize(suite.cases) > kMaxCases) {
    refuse("{} lists {} cases, more than the limit of {} cases; split it", suite.source,
           grouped(std::ssize(suite.cases)), grouped(kMaxCases));
  }
  const Options common = options_of(suite, suite.flags, SuitePart::top_level);
  SuiteOptions all{.run = command_line.over(common)};
  for (const Suite::Flags& entry : suite.cases) {
    const Options own = options_of(suite, entry, SuitePart::one_case);
    all.cases.push_back(command_line.over(own).over(common));
  }
  if (all.cases.empty()) all.cases.push_back(all.run);
  return all;
}

}  // namespace ringbench
