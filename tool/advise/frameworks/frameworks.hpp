// This is the table of training and serving frameworks. A row says what its framework can run, and
// writes the settings that ask for it (docs/frameworks.md).
#pragma once

#include <span>

#include "tool/advise/advice_request.hpp"

namespace ringbench {

// A reason is printed after the framework's name, as in "has no sliding window with p2p".
using Refusal = std::optional<std::string>;

// Frameworks of one stack hold weights, gradients and activations in the same way.
enum class Stack { megatron, torchtitan, deepspeed, hugging_face, vllm, sglang };

// This is how the ranks of a server's dcp merge their partial outputs.
enum class DcpMerge {
  reduce_scatter,  // They gather the LSEs, and reduce-scatter the weighed outputs in their dtype.
  all_reduce,      // They gather the LSEs, and all-reduce the weighed outputs in fp32.
  all_to_all,      // They send each head's output, in its dtype, and LSE to the head's owner.
};

struct DcpStyle {
  DcpMerge merge = DcpMerge::reduce_scatter;
  bool gathers_queries = true;  // Otherwise each rank computes the queries of its whole group.
};

struct Framework {
  std::string_view name;
  std::string_view alias;    // --framework accepts this too, unless it is empty.
  std::string_view version;  // The rules and the settings were checked against its source.
  Stack stack = Stack::torchtitan;
  // A framework either serves (prefill and decode) or trains (both passes, or the forward one).
  bool serves = false;
  // It is set if decode splits the keys among the GPUs of one tensor-parallel group, and takes no
  // others. It gives the framework's default for the model.
  DcpStyle (*dcp_style)(const Model&) = nullptr;
  std::span<const std::string_view> algorithms;  // These are names in the table of algorithms.

  // These hold for the options that the user does not give.
  int default_zero = 3;
  std::optional<int> default_adapter_zero;  // If it is set, it holds for LoRA and QLoRA instead.
  Loss default_loss = Loss::chunked;
  double default_memory_utilization = 1;

  // Says why it cannot run the request at any sizes, for the sake of its options, model or chip. It
  // names the flag to change. It does not read the GPU count or the length.
  Refusal (*why_not_request)(const AdviceRequest&) = nullptr;
  // Says why it cannot run the candidate, of which only the algorithm and the sizes are set. The
  // algorithm is one of `algorithms`, and means nothing on one rank. The sizes leave no GPU idle,
  // and the tensor-parallel size divides the heads. A report lists many candidates under one
  // reason, so the words do not name the candidate's own sizes.
  Refusal (*why_not_candidate)(const AdviceRequest&, const Candidate&) = nullptr;
  // Returns the settings for a candidate that it can run. The first block is the main one.
  std::vector<SettingsBlock> (*settings)(const AdviceRequest&, const Candidate&) = nullptr;
  // These two are null for most rows. The first says whether the framework hands the candidate's
  // weights and optimiser to DeepSpeed. The second says what its settings do not do as costed.
  bool (*runs_on_deepspeed)(const AdviceRequest&, const Candidate&) = nullptr;
  std::vector<std::string> (*caveats)(const AdviceRequest&, const Candidate&) = nullptr;
};

extern const Framework kMegatron, kTorchtitan, kDeepSpeed, kAccelerate, kAxolotl, kTrl, kVllm,
    kSglang;

std::span<const Framework* const> frameworks();

bool supports_phase(const Framework& framework, ModelPhase phase);

// A null framework offers every algorithm.
bool offers(const Framework* framework, std::string_view algorithm);

// These two say why the request's framework cannot run it, if it has one that cannot.
std::optional<std::string> why_framework_cannot_run(const AdviceRequest& request);
std::optional<std::string> why_framework_cannot_run(const AdviceRequest& request,
                                                    const Candidate& candidate);

}  // namespace ringbench
