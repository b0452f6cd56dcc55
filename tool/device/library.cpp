#include "tool/device/library.hpp"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <filesystem>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

// The active environment first, then the prefix of each Python on PATH, then the user's own.
std::vector<fs::path> python_prefixes() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  std::vector<fs::path> prefixes = {variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")};
  std::error_code ignored;
  for (const fs::path folder : split(variable("PATH"), ':')) {
    if (exists(folder / "python3", ignored)) prefixes.push_back(folder / "..");
  }
  prefixes.insert(prefixes.end(), {fs::path(variable("HOME")) / ".local", "/usr/local"});
  std::erase_if(prefixes, [](const fs::path& prefix) { return !prefix.is_absolute(); });
  return prefixes;
}

std::vector<std::string> matches(const fs::path& prefix, const std::string& pattern) {
  std::string escaped;
  for (const char c : prefix.string()) {
    if (std::string_view("\\*?[").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  glob_t found{};
  glob((escaped + pattern).c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace

Library::Library(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) problem_ = dlerror();
}

Library Library::find(const std::string& soname, const std::string& folder) {
  Library system(soname);
  if (system) return system;
  const std::string pattern = text("/lib/python3*/*-packages/nvidia/{}/lib/{}", folder, soname);
  if (Library toolkit("/usr/local/cuda/lib64/" + soname); toolkit) return toolkit;
  for (const fs::path& prefix : python_prefixes()) {
    if (Library installed(prefix / "lib" / soname); installed) return installed;
    for (const std::string& path : matches(prefix, pattern)) {
      if (Library packaged(path); packaged) return packaged;
    }
  }
  return system;
}

Library Library::at(const std::string& path, const std::string& soname) {
  std::error_code ignored;
  const fs::path given = fs::absolute(path, ignored);
  return Library(is_directory(given, ignored) ? given / soname : given);
}

std::string Library::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

void* Library::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr)
    fail("{} has no {}; it is too old or another library", quote(path()), name);
  return address;
}

}  // namespace ringbench
