// This is the table of training and serving frameworks. It says which algorithms each one offers,
// which cases it can run with them, and which of its settings ask for them.
#pragma once

#include <span>

#include "tool/advise/advice_request.hpp"

namespace ringbench {

// This is one algorithm as a framework offers it. Its functions are given a case with one GPU's
// heads, and with a window if any layer of the model has one.
struct OfferedAlgorithm {
  std::string_view name;      // This is its name in the table of algorithms.
  std::string_view own_name;  // This is the framework's word for it, if `settings` needs one.
  // Says why the framework cannot run the case, in words that are printed after its name. It is
  // asked only about several ranks, and is null if there are no limits.
  std::optional<std::string> (*why_unsupported)(const AdviceRequest&, const Case&) = nullptr;
  // Returns the settings that ask for this algorithm at the case's size, one to a line.
  std::vector<std::string> (*settings)(const Case&, std::string_view own_name) = nullptr;
};

struct Framework {
  std::string_view name;
  std::string_view alias;  // --framework accepts this too, unless it is empty.
  // A framework either serves (prefill and decode) or trains (both passes, or the forward one).
  bool serves = false;
  // Its decode splits the keys among the GPUs of one tensor-parallel group, and takes no others.
  bool decodes_within_tensor_group = false;
  std::span<const OfferedAlgorithm> algorithms;
  std::string_view first_setting;  // If it is not empty, the other settings need it.
  // The tensor-parallel size is written after this. It is empty if there is no such setting.
  std::string_view tensor_parallel_setting;
};

std::span<const Framework> frameworks();

bool supports_phase(const Framework& framework, ModelPhase phase);

// A null framework offers every algorithm.
bool offers(const Framework* framework, std::string_view algorithm);

// Says why the request's framework cannot run the case, if it has one that cannot. The words do not
// depend on the number of ranks, so that a report can list many candidates under one reason.
std::optional<std::string> why_framework_cannot_run(const AdviceRequest& request, const Case& c);

// Returns the settings with which the request's framework runs the case, which it must be able to
// run. There are none without a framework.
std::vector<std::string> framework_settings(const AdviceRequest& request, const Case& c);

}  // namespace ringbench
