#include "tool/cli/impl_names.hpp"

#include <climits>
#include <filesystem>
#include <functional>

#include "tool/impl/impl_name.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

bool names_file(const std::filesystem::path& folder, std::string_view word) {
  std::error_code ignored;
  return is_regular_file(folder / word, ignored) ||
         is_regular_file(folder / word.substr(0, word.rfind(':')), ignored);
}

// A path may hold commas, so the first item ends at the first comma before which it names
// something. If there is no such comma, it ends at the first of all.
size_t first_impl_length(std::string_view list, const std::filesystem::path& folder) {
  const auto comma_from = [&](size_t from) { return std::min(list.find(',', from), list.size()); };
  for (size_t end = comma_from(0); end < PATH_MAX; end = comma_from(end + 1)) {
    const std::string_view item = trim(list.substr(0, end));
    if (names_adapter(item) || names_file(folder, item)) return end;
    if (end == list.size()) break;
  }
  return comma_from(0);
}

bool is_same_impl(const ImplName& a, const ImplName& b) {
  if (a.is_built_in != b.is_built_in || a.function != b.function) return false;
  if (a.is_built_in) return a.source == b.source;
  std::error_code ignored;
  return std::filesystem::equivalent(a.source, b.source, ignored);
}

std::string impl_as_cases_name_it(std::string_view item, const std::filesystem::path& folder) {
  if (names_adapter(item)) return canonical(item);
  // Results are grouped by this name, so a file must not pass for one of the algorithms.
  std::string path = (folder / item).string();
  if (find_algorithm(path) == nullptr) return path;
  if (!names_file({}, path))
    refuse("{0} is one of ringbench's own algorithms; use --algorithm {0}, not --impl", path);
  return "./" + path;
}

}  // namespace

std::vector<std::string> impl_names(std::string_view list, const std::string& folder) {
  std::vector<std::string> names;
  std::vector<ImplName> seen;
  for (std::string_view rest = list;;) {
    const size_t length = first_impl_length(rest, folder);
    const std::string_view item = trim(rest.substr(0, length));
    if (item.empty()) refuse("--impl {} has an empty item; remove the spare comma", quote(list));
    const std::string name = impl_as_cases_name_it(item, folder);
    const ImplName parsed = parse_impl_name(name);
    if (std::ranges::none_of(seen, std::bind_front(is_same_impl, parsed))) {
      seen.push_back(parsed);
      names.push_back(name);
    }
    if (length == rest.size()) return names;
    rest.remove_prefix(length + 1);
  }
}

std::vector<std::string> impl_names(const Options& options) {
  if (!options.has("impl")) return {};
  return impl_names(options.view("impl"), "");
}

}  // namespace ringbench
