// What all the ranks of a launcher must have in common: the executable and the command line. It is
// plain text, because it is read before the sender is known to share the wire format.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ringbench {

std::string identity_of(const std::vector<std::string>& argv);

bool same_executable(const std::string& first, const std::string& second);

// How `theirs` differs from rank 0's identity. The text is printed after a rank's name. The flags
// may be in any order.
std::optional<std::string> difference(const std::string& theirs, const std::string& ours);

}  // namespace ringbench
