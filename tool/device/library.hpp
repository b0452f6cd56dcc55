// A shared library loaded at run time, so that the binary starts on a machine without it.
#pragma once

#include <string>
#include <vector>

namespace ringbench {

// Stays loaded for the life of the process: NVIDIA's libraries keep threads of their own.
class Library {
 public:
  // Tries the loader's own search for `soname`, the CUDA toolkit, and the Python environments at
  // hand, where `folder`/lib (a glob) of the `nvidia` package is the only copy that many have.
  static Library find(const std::string& soname, const std::string& folder);

  // A file, or a folder that holds `soname`.
  static Library at(const std::string& path, const std::string& soname);

  explicit operator bool() const { return handle_ != nullptr; }
  const std::string& problem() const { return problem_; }  // why it did not load
  std::string path() const;

  // Fails if the library lacks it.
  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(address_of(name));
  }

 private:
  explicit Library(const std::string& name);
  void* address_of(const char* name) const;

  void* handle_;
  std::string problem_;
};

}  // namespace ringbench
