#include "tool/cli/job_command.hpp"

#include "tool/cli/jobs.hpp"

namespace ringbench {
namespace {

// A flag and its value. A switch has no value.
struct TypedFlag {
  std::string_view name;
  std::string value;
};
using TypedFlags = std::vector<TypedFlag>;

template <class Enum>
std::string listed_names(const std::vector<Enum>& values) {
  std::vector<std::string_view> names(values.size());
  std::ranges::transform(values, names.begin(), [](Enum value) { return name_of(value); });
  return join(names, ",");
}

// A flag for each field that is not off, in the order of --help-all.
TypedFlags all_case_flags(const Case& c) {
  TypedFlags typed;
  for (const Flag& flag : flags()) {
    const CaseField* field = find_case_field(flag.name);
    if (field == nullptr || flag.name == "algorithm" || is_off(*field, c)) continue;
    const FieldValue value = field->member.get(c);
    if (flag.is_switch() && value == default_value(*field, c)) continue;
    typed.push_back({flag.name, typed_value(field->member.kind, value)});
  }
  if (c.layer) typed.push_back({"layer", ""});
  return typed;
}

TypedFlags checking_flags(const Checking& checking, const Defaults& defaults) {
  TypedFlags typed;
  if (!checking.inputs.empty()) {
    typed.push_back({"inputs", checking.inputs});
  } else if (checking.patterns != defaults.patterns) {
    typed.push_back({"pattern", listed_names(checking.patterns)});
  }
  if (!checking.ignore.empty()) typed.push_back({"ignore", join(checking.ignore, ",")});
  if (checking.input_std != 1) typed.push_back({"input-std", text("{}", checking.input_std)});
  if (checking.atol) typed.push_back({"atol", text("{}", *checking.atol)});
  if (checking.rtol) typed.push_back({"rtol", text("{}", *checking.rtol)});
  if (checking.verdict != Verdict::strict)
    typed.push_back({"verdict", std::string(name_of(checking.verdict))});
  if (!checking.allowed.empty()) typed.push_back({"allow", listed_names(checking.allowed)});
  if (checking.all_rows) typed.push_back({"rows", "all"});
  return typed;
}

// Asks the code that reads a command line, so that what a flag implies is written down only once.
bool flags_give_case(const TypedFlags& typed, const Case& c, const Defaults& defaults) {
  Options options;
  for (const auto& [name, value] : typed)
    options.set(*find_flag(name), value.empty() ? "true" : value);
  try {
    const std::vector<Job> jobs = JobSet(options).jobs(defaults);
    return jobs.size() == 1 && jobs.front().c == c;
  } catch (const Error& error) {
    if (error.code() != ExitCode::bad_input) throw;
    return false;
  }
}

}  // namespace

std::string typed_flag(std::string_view flag, std::string_view value) {
  // A value of its own that began with a dash might be taken for a flag.
  const char separator = value.starts_with('-') ? '=' : ' ';
  return text(" --{}{}{}", flag, separator, shell_word(value));
}

std::string validate_command(const Job& job) {
  const Defaults defaults = validate_defaults(DeviceKind::cpu, 1);
  const Checking& checking = job.checking;
  const bool has_file = !checking.inputs.empty();

  TypedFlags typed = all_case_flags(job.c);
  const size_t case_flags = typed.size();
  std::ranges::move(checking_flags(checking, defaults), std::back_inserter(typed));
  for (size_t i = case_flags; i-- > 0;) {
    // A file's shapes may leave its layout open, which only a run would find.
    if (typed[i].name == "ranks" || (has_file && typed[i].name == "layout")) continue;
    TypedFlags fewer = typed;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
    if (flags_give_case(fewer, job.c, defaults)) typed = std::move(fewer);
  }

  std::string command = "ringbench validate";
  for (const auto& [name, value] : typed)
    command += value.empty() ? text(" --{}", name) : typed_flag(name, value);
  return command;
}

}  // namespace ringbench
