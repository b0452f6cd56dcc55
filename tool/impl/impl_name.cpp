#include "tool/impl/impl_name.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tool/impl/embedded_python.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

std::vector<std::string> built_in_impls() {
  std::vector<std::string> names;
  for (const std::string_view module : embedded_adapters()) names.push_back(canonical(module));
  std::ranges::sort(names);
  return names;
}

bool names_adapter(std::string_view word) {
  return std::ranges::count(built_in_impls(), canonical(word)) > 0;
}

ImplName parse_impl_name(const std::string& word) {
  if (names_adapter(word)) return {.source = canonical(word), .is_built_in = true};

  ImplName name{.source = word};
  std::error_code ignored;
  const size_t colon = word.rfind(':');
  if (colon != std::string::npos && !std::filesystem::exists(word, ignored))
    name = {.source = word.substr(0, colon), .function = word.substr(colon + 1)};
  if (name.function.empty()) refuse("--impl {} has no function after its colon", quote(word));
  if (std::filesystem::is_directory(name.source, ignored))
    refuse("--impl {} is a folder; give the Python file that holds the function", quote(word));
  if (std::filesystem::is_regular_file(name.source, ignored)) {
    if (!std::ifstream(name.source))
      refuse("cannot read {}: {}", quote(name.source), last_system_error());
    return name;
  }
  if (name.source.find_first_of("./") != std::string::npos)
    refuse("--impl names {}, but there is no such file", quote(name.source));
  const std::vector<std::string> adapters = built_in_impls();
  refuse("--impl is a Python file or {}, not {}{}", join(adapters, ", ", " or "), quote(word),
         suggestion(word, adapters));
}

}  // namespace ringbench
