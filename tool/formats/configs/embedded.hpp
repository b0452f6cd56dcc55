// The files under configs/, compiled into the binary so that it works wherever it is copied.
#pragma once

#include <span>
#include <string_view>

namespace ringbench {

struct EmbeddedFile {
  std::string_view folder;  // such as "suites"
  std::string_view name;    // without ".json"
  std::string_view content;
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace ringbench
