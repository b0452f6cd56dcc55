// What each training or serving framework can do, and the settings that ask for it.
#pragma once

#include <span>

#include "tool/advise/advice_request.hpp"

namespace ringbench {

struct Framework {
  using Objection = std::optional<std::string>;

  std::string_view name;
  std::string_view alias;
  bool serves;                  // prefill and decode, rather than training and its forward pass
  std::string_view algorithms;  // with commas between
  // To one of those on several ranks. The case has one GPU's heads, and a window if any layer has.
  Objection (*objection)(const AdviceRequest&, const Case&);
  std::vector<std::string> (*settings)(const AdviceRequest&, const Case&);
  bool decodes_within_tensor_group = false;
};

std::span<const Framework> frameworks();

// Null is no framework, which offers everything.
bool offers(const Framework* framework, std::string_view algorithm);

// Why the question's framework cannot run the case, if it cannot. The words do not depend on the
// rank count, so that one reason serves for many candidates.
Framework::Objection objection_to(const AdviceRequest& request, const Case& c);

}  // namespace ringbench
