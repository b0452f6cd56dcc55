#include "tool/impl/failure_kinds.hpp"

#include "tool/base/lists.hpp"

namespace ringbench {

void sort_failures(std::span<Result> results, const ImplSettings& /*settings*/,
                   const TryJob& /*try_job*/) {
  std::vector<std::string> symptoms;
  for (Result& result : results) {
    if (!result.impl || !result.impl->failed()) continue;
    add_once(symptoms, result.impl->symptom);
    const auto found = std::ranges::find(symptoms, result.impl->symptom);
    result.impl->kind = static_cast<int>(found - symptoms.begin()) + 1;
  }
}

}  // namespace ringbench
