#include "tool/launch/cluster/identity.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/formats/mapped_file.hpp"
#include "tool/problem/version.hpp"

namespace ringbench {
namespace {

// This stands between the executable's description, the command, and each flag with its value.
constexpr char kSeparator = '\0';

std::string executable_in(const std::string& identity) {
  return identity.substr(0, identity.find(kSeparator));
}

std::string only_in(const std::string& identity, const std::string& other) {
  const std::vector<std::string> common = split(other, kSeparator);
  std::vector<std::string> own;
  for (const std::string& phrase : split(identity, kSeparator)) {
    if (std::ranges::count(common, phrase) == 0) own.push_back(quote(phrase));
  }
  return join(own, ", ", " and ");
}

}  // namespace

std::string identity_of(const std::vector<std::string>& argv) {
  const size_t digest = std::hash<std::string_view>()(MappedFile("/proc/self/exe").bytes());
  std::string identity = text("ringbench {} (build {:08x})", kVersion, digest >> 32);
  for (size_t i = 1; i < argv.size(); ++i) {
    const bool starts_phrase = i == 1 || argv[i].starts_with("--");
    identity += starts_phrase ? kSeparator : ' ';
    identity += argv[i];
  }
  return identity;
}

bool same_executable(const std::string& first, const std::string& second) {
  return executable_in(first) == executable_in(second);
}

std::optional<std::string> difference(const std::string& theirs, const std::string& ours) {
  if (!same_executable(theirs, ours)) {
    return text("runs {}, but rank 0 runs {}; give every host the same executable",
                executable_in(theirs), executable_in(ours));
  }
  const std::string extra = only_in(theirs, ours);
  const std::string missing = only_in(ours, theirs);
  if (extra.empty() && missing.empty()) return {};
  constexpr std::string_view kAdvice = "give every rank the same flags";
  if (missing.empty()) return text("was started with {}, and rank 0 without; {}", extra, kAdvice);
  if (extra.empty()) return text("was started without {}, and rank 0 with; {}", missing, kAdvice);
  return text("was started with {}, and rank 0 with {}; {}", extra, missing, kAdvice);
}

}  // namespace ringbench
