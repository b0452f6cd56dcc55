// Finds a kernel in one of nvcc's fat binaries and reads its interface, without decoding its body.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/gpusim/ptx/syntax.hpp"

namespace gpusim {

struct Variable {
  std::string_view name;
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

// The variables of one state space, in order of address.
struct Layout {
  std::vector<Variable> variables;
  uint32_t bytes = 0;

  void add(const Declaration& declaration);
};

struct Entry {
  std::string_view ptx;                 // the whole module
  std::string_view body;                // between the kernel's braces
  std::string name;                     // demangled
  int architecture = 0;                 // the oldest that can run it, as in 80
  bool only_that_architecture = false;  // as sm_90a
  uint32_t max_threads = 1024;
  int registers = 0;  // a thread's, if the launch bounds name a number of blocks
  Layout parameters;
  Layout shared;  // dynamic shared memory starts at its end
  Layout local;
  uint32_t shared_start = 0;  // the address of `shared`, which depends on the chip

  // "PTX line 12 `ret`", for a statement of the body.
  std::string quote(std::string_view statement) const;
};

Entry find_entry(const void* fat_binary_wrapper, std::string_view mangled_name);

}  // namespace gpusim
