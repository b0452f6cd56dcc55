// Hardware profiles (docs/advisor.md): the JSON that `doctor` writes, or its "profile" alone.
#pragma once

#include "tool/problem/hardware.hpp"

namespace ringbench {

constexpr size_t kMaxProfileBytes = 1 << 20;

// `what` names the source in messages.
Hardware parse_hardware(std::string_view content, std::string_view what);

// A file, or else the built-in profile of that name.
Hardware load_hardware(const std::string& name_or_path);

// Whether it is a profile of the device that a driver calls so.
bool describes(const Hardware& hardware, std::string_view device);

std::optional<Hardware> built_in_hardware_for(std::string_view device);

}  // namespace ringbench
