// The description of one flag, from which parsing, suites, --help and completion all work. The
// flags of a case are in tool/problem/case_fields.cpp, and the others in tool/cli/flags.cpp.
#pragma once

#include <string_view>

namespace ringbench {

// Each command has a bit, so that a flag can name the set of commands that take it.
enum Commands : unsigned {
  kValidate = 1,
  kSweep = 2,
  kAdvise = 4,
  kDoctor = 8,
  kCheckFiles = 16,
  kPlan = 32,
  kReport = 64,
  kCompare = 128,
  kRuns = kValidate | kSweep,
};

struct Flag {
  enum class Scope {
    problem,   // It says what a case computes.
    checking,  // It says how a case is checked.
    run,       // It holds for the whole run.
  };

  // The headings of the help, in order.
  enum class Group {
    function,
    parallelism,
    job,
    training,
    shape,
    mask,
    features,
    storage,
    layer,
    inputs,
    verdict,
    timing,
    machine,
    output,
  };

  // A switch may stand for a value of another flag, as --causal does for --mask causal.
  struct Shorthand {
    std::string_view flag;
    std::string_view value;
    std::string_view value_if_off;  // If this is empty, turning the switch off does nothing.
  };

  std::string_view name;
  std::string_view alias;
  std::string_view value;  // What --help calls the value. A switch has none; a list ends in ",..".
  unsigned commands = 0;
  Scope scope = Scope::problem;
  Group group = Group::shape;

  // Only --help-all shows more than the first sentence. In these two texts, {names} stands for the
  // names that the flag takes, and {most} for its limit. tool/cli/flag_help.cpp fills them in, and
  // has the texts that differ from one command to another.
  std::string_view help;
  std::string_view by_default;  // It is empty for a switch, or if the flag's absence means "off".

  Shorthand short_for;

  // Within a group, --help lists the flags of a case and then the others, each in the order of its
  // table. This moves a flag to just before the named one.
  std::string_view listed_before;

  bool is_switch() const { return value.empty(); }
  bool takes_list() const { return value.ends_with(",.."); }
  bool is_taken_by(unsigned any_of) const { return (commands & any_of) != 0; }

  // The cases of one suite may differ in it.
  bool varies_by_case() const { return scope != Scope::run; }
};

}  // namespace ringbench
