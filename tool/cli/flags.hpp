// Every flag, declared once for parsing, suites and help.
#pragma once

#include <span>
#include <string_view>

namespace ringbench {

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
  enum Group { kShape, kMask, kFeature, kCheck, kRun, kOutput };  // up to kCheck, they vary by case

  std::string_view name;
  std::string_view value;  // what --help calls it; empty for a switch
  unsigned commands;
  Group group;
  bool common;  // shown by --help as well as --help-all
  std::string_view help;
  std::string_view alias = {};
  std::string_view short_for = {};  // of a switch: "mask=causal"
};

std::span<const Flag> flags();

// By name or alias, in any case, with '_' for '-'. Null if there is none.
const Flag* find_flag(std::string_view name);

// The flag as one command's help shows it.
Flag as_taken_by(Flag flag, Commands command);

std::string_view group_name(Flag::Group group);

}  // namespace ringbench
