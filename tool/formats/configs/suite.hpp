// Reads a suite, which is JSON whose keys are flags. An optional list of `cases` overrides them.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace ringbench {

struct Suite {
  // Keys are as the file writes them, and values as they would be typed, so [1, 2] is "1,2".
  // An array is surely a list, so [32, 768] is "32,768," (thousands.hpp).
  using Flags = std::vector<std::pair<std::string, std::string>>;

  std::string source;  // What messages call it.
  std::string folder;  // Paths in the suite are relative to this.
  Flags flags;
  std::vector<Flags> cases;
};

Suite parse_suite(std::string_view content, const std::string& source);

// Reads the file if there is one, and else the built-in suite of that name.
Suite load_suite(const std::string& name_or_path);

// It is never a file, even if one has that name.
Suite built_in_suite(const std::string& name);

std::vector<std::string> built_in_suites();

}  // namespace ringbench
