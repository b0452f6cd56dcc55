// What --impl names: a user's file, or one of the adapters that the binary carries.
#pragma once

#include <string>
#include <vector>

namespace ringbench {

struct ImplName {
  std::string source;  // A file's path, or an adapter's name.
  bool is_built_in = false;
  std::string function = "attention";
};

// Takes mine.py, mine.py:function or an adapter's name. It refuses a file that cannot be read, and
// a word that is neither a file nor an adapter.
ImplName parse_impl_name(const std::string& word);

// The adapters' names, such as "torch" and "ring-flash-attn", in alphabetical order.
std::vector<std::string> built_in_impls();

// Whether the word is one of those names, in any spelling.
bool names_adapter(std::string_view word);

}  // namespace ringbench
