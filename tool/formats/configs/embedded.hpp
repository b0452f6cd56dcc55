// Lists the files under configs/, which are compiled into the binary so that it works wherever it
// is copied. cmake/embed.cmake writes the definition.
#pragma once

#include <span>
#include <string_view>

namespace ringbench {

struct EmbeddedFile {
  std::string_view folder;  // For example, "suites".
  std::string_view name;    // It has no ".json".
  std::string_view content;
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace ringbench
