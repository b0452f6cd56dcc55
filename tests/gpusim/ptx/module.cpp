#include "tests/gpusim/ptx/module.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "tests/gpusim/fault.hpp"

namespace gpusim {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

template <class T>
T field(const char* record, size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), record + offset, sizeof(T));
  return value;
}

// memmem is several times faster than string_view::find over megabytes of PTX.
size_t search(std::string_view text, std::string_view word) {
  const void* found = memmem(text.data(), text.size(), word.data(), word.size());
  return found == nullptr ? kNotFound : static_cast<const char*>(found) - text.data();
}

// A fat binary is a header and then a header and a payload for each image.
Entry find_ptx(const void* wrapper) {
  constexpr uint16_t kPtxImage = 1;
  const auto* binary = field<const char*>(static_cast<const char*>(wrapper), 8);
  const char* image = binary + field<uint16_t>(binary, 6);
  const char* end = image + field<uint64_t>(binary, 8);
  while (image < end) {
    const std::string_view payload(image + field<uint32_t>(image, 4), field<uint64_t>(image, 8));
    if (field<uint16_t>(image, 0) == kPtxImage) {
      return {.ptx = payload, .architecture = field<int32_t>(image, 28)};
    }
    image = payload.data() + payload.size();
  }
  return {};
}

std::string demangle(std::string_view mangled) {
  const std::string name(mangled);
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return readable ? readable.get() : name;
}

// The directives that start with `word`, each as far as the first of `terminators`.
std::vector<Statement> directives(std::string_view text, std::string_view word,
                                  std::string_view terminators) {
  std::vector<Statement> found;
  for (size_t at = search(text, word); at != kNotFound; at = search(text, word)) {
    text.remove_prefix(at);
    found.push_back(parse_statement(text.substr(0, text.find_first_of(terminators))));
    text.remove_prefix(word.size());
  }
  return found;
}

void read_header(std::string_view header, Entry& entry) {
  for (const Statement& parameter : directives(header, ".param ", ",)")) {
    entry.parameters.add(parse_declaration(parameter));
  }
  for (const Statement& bound : directives(header, ".maxntid", "\n")) {
    entry.max_threads = 1;
    for (const Operand& side : bound.operands) entry.max_threads *= *parse_literal(side.name);
  }
  for (const Statement& bound : directives(header, ".minnctapersm", "\n")) {
    const uint64_t threads = entry.max_threads * *parse_literal(bound.operands.front().name);
    entry.registers = static_cast<int>(std::min<uint64_t>(65536 / threads, 255) / 8 * 8);
  }
}

// Shared variables are declared in the body, or before the module's first kernel. Those without a
// length all name the dynamic part, so they go last.
void read_variables(Entry& entry) {
  const std::string_view preamble = entry.ptx.substr(0, search(entry.ptx, ".entry "));
  std::vector<Declaration> dynamic;
  for (const std::string_view scope : {preamble, entry.body}) {
    for (const Statement& directive : directives(scope, ".shared .align", ";")) {
      const Declaration variable = parse_declaration(directive);
      if (search(entry.body, variable.names.front()) == kNotFound) continue;
      variable.elements == 0 ? dynamic.push_back(variable) : entry.shared.add(variable);
    }
  }
  std::ranges::sort(dynamic, std::greater(), &Declaration::alignment);
  for (const Declaration& variable : dynamic) entry.shared.add(variable);
  for (const Statement& directive : directives(entry.body, ".local .align", ";")) {
    entry.local.add(parse_declaration(directive));
  }
}

// Inline assembly has braces of its own, in any column.
std::string_view inside_braces(std::string_view text) {
  size_t at = 0;
  for (int depth = 1; depth > 0; depth += text[at] == '{' ? 1 : -1) {
    at += 1 + std::strcspn(&text[at + 1], "{}");
  }
  return text.substr(1, at - 1);
}

}  // namespace

void Layout::add(const Declaration& declaration) {
  const uint32_t offset = (bytes + declaration.alignment - 1) & (0 - declaration.alignment);
  variables.push_back({declaration.names.front(), offset, declaration.bytes()});
  bytes = offset + declaration.bytes();
}

std::string Entry::quote(std::string_view statement) const {
  std::string text(statement);
  std::ranges::replace_if(text, [](char c) { return c < ' '; }, ' ');
  const auto doubled = std::ranges::unique(text, [](char a, char b) { return a == ' ' && a == b; });
  text.erase(doubled.begin(), doubled.end());
  const auto line = 1 + std::ranges::count(ptx.substr(0, statement.data() - ptx.data()), '\n');
  return "PTX line " + std::to_string(line) + " `" + text + "`";
}

Entry find_entry(const void* fat_binary_wrapper, std::string_view mangled_name) {
  Entry entry = find_ptx(fat_binary_wrapper);
  entry.name = demangle(mangled_name);
  const size_t start = search(entry.ptx, ".entry " + std::string(mangled_name) + "(");
  if (start == kNotFound) {
    fail(cudaErrorNoKernelImageForDevice, "no PTX for %s; compile it to PTX with --no-compress",
         entry.name.c_str());
  }
  const size_t target = search(entry.ptx, ".target ");
  entry.only_that_architecture = entry.ptx[entry.ptx.find_first_of(",\n", target) - 1] == 'a';
  const size_t brace = entry.ptx.find('{', start);
  entry.body = inside_braces(entry.ptx.substr(brace));
  read_header(entry.ptx.substr(start, brace - start), entry);
  read_variables(entry);
  return entry;
}

}  // namespace gpusim
