// A suite: JSON whose keys are flags, with an optional list of `cases` that override them.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace ringbench {

struct Suite {
  // Keys as written, and values as they would be typed: [1, 2] is "1,2".
  using Flags = std::vector<std::pair<std::string, std::string>>;

  std::string source;  // for messages
  std::string folder;  // what paths in it are relative to
  Flags flags;
  std::vector<Flags> cases;
};

Suite parse_suite(std::string_view content, const std::string& source);

// A file, or else the built-in suite of that name.
Suite load_suite(const std::string& name_or_path);

std::vector<std::string> built_in_suites();

}  // namespace ringbench
