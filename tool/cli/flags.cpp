#include "tool/cli/flags.hpp"

#include <array>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

using enum Flag::Group;

constexpr unsigned kDevices = kRuns | kDoctor;
constexpr unsigned kPlans = kRuns | kPlan;
constexpr unsigned kChecks = kRuns | kCheckFiles;
constexpr unsigned kCases = kPlans | kChecks;
constexpr unsigned kShapes = kPlans | kAdvise;
constexpr bool kCommon = true;
constexpr bool kRare = false;

// clang-format off
constexpr auto kFlags = std::to_array<Flag>({
  {"algorithm", "NAME,..", kPlans, kShape, kCommon,
   "ring, striped, tree (the default three), zigzag, allgather, ulysses, hybrid, ring-decode, naive "
   "(which sweep adds) or all"},
  {"striped-ring-attn", "", kPlans, kShape, kRare, "--algorithm striped", {}, "algorithm=striped"},
  {"ranks", "N,..", kCases | kDoctor, kShape, kCommon, "Processes, one for each GPU", "world-size"},
  {"seq-len", "N,..", kPlans, kShape, kCommon, "Keys in the whole sequence, never per rank"},
  {"query-len", "N", kPlans, kShape, kRare,
   "Queries, which are the last positions (default: --seq-len; 1 for tree)"},
  {"batch", "N,..", kShapes, kShape, kRare, "Batch rows (default: 1, or one for each of --lengths)",
   "batch-size"},
  {"model", "NAME|FILE", kCases | kAdvise, kShape, kCommon,
   "Heads from a preset (llama-3.1-8b), a config.json or its folder"},
  {"heads", "N", kShapes, kShape, kCommon, "Query heads (default: 8)"},
  {"kv-heads", "N,..", kShapes, kShape, kCommon, "Key and value heads (default: --heads)"},
  {"head-dim", "N,..", kShapes, kShape, kCommon, "From 1 to 256 (default: 128)", "dim-head"},
  {"value-dim", "N", kShapes, kShape, kRare, "From 1 to 256 (default: --head-dim)"},
  {"layers", "N", kAdvise, kShape, kRare, "Layers that share the memory (default: the model's, or 1)"},
  {"sliding-layers", "N", kAdvise, kShape, kRare, "Those with --window (default: the model's, or all)"},
  {"dtype", "NAME,..", kCases | kAdvise, kShape, kCommon, "bf16 (default), fp16, or on the CPU fp32"},
  {"ring-seq-size", "N", kCases, kShape, kRare,
   "Deal chunks of N tokens to the ranks in turn (default: one chunk a rank; 1 for striped)"},
  {"ulysses-size", "U,..", kPlans, kShape, kRare,
   "For hybrid: Ulysses within groups of U ranks, and a zigzag ring across them"},
  {"shards", "NAME", kCheckFiles, kShape, kCommon,
   "The files are one a rank, in rank order, sharded as ring, striped or zigzag"},

  {"mask", "NAME,..", kCases | kAdvise, kMask, kCommon, "none, causal (default), padding or padding-causal"},
  {"causal", "", kCases | kAdvise, kMask, kRare, "--mask causal", {}, "mask=causal"},
  {"lengths", "N,..", kCases, kMask, kRare,
   "Real tokens in each batch row, the rest being padding; or random"},
  {"query-lengths", "N,..", kCases, kMask, kRare, "The same for the queries of cross attention"},
  {"documents", "N,..", kCases, kMask, kRare,
   "Sequences packed end to end; 4x128 repeats, random:N cuts --seq-len into N, and random:N:MAX "
   "draws N of up to MAX tokens"},
  {"window", "W", kCases | kAdvise, kMask, kRare, "A query sees keys less than W positions away"},

  {"backward", "", kPlans, kFeature, kCommon, "Also compute dQ, dK and dV"},
  {"scale", "X", kChecks, kFeature, kRare, "Multiplies q.k (default: 1/sqrt(head dim))"},
  {"softcap", "C", kChecks, kFeature, kRare, "Scores become C * tanh(score / C)"},
  {"alibi", "", kChecks, kFeature, kRare, "Add -slope * distance to the scores"},
  {"sinks", "", kChecks, kFeature, kRare, "One more logit a head in the softmax's denominator"},
  {"dropout", "P", kChecks, kFeature, kRare, "Drop probabilities, by global position"},
  {"layout", "NAME,..", kCases, kFeature, kRare, "Memory order: bshd (default), bhsd or sbhd"},
  {"packing", "NAME,..", kPlans, kFeature, kRare, "separate (default), kvpacked or qkvpacked"},
  {"page-size", "N", kPlans, kFeature, kRare,
   "Also write K and V to a paged cache (prefill), or read them from one (tree)"},
  {"layer", "", kRuns, kFeature, kRare, "Run the whole RingAttention layer"},
  {"dim", "N", kRuns, kFeature, kRare, "The layer's token width (default: heads * head dim)"},
  {"rotary", "", kRuns, kFeature, kRare, "Give the layer rotary embedding"},
  {"no-auto-shard-seq", "", kRuns, kFeature, kRare, "Give each rank only its shard of the tokens"},
  {"no-ring-attn", "", kRuns, kFeature, kRare, "Run the layer on one rank"},

  {"inputs", "FILE", kRuns, kCheck, kCommon, "Take q, k and v from safetensors, .npz or a folder of .npy"},
  {"seed", "N", kCases, kCheck, kRare, "For generated inputs and random lengths (default: 0)"},
  {"pattern", "NAME,..", kRuns, kCheck, kRare,
   "random, peaked, needle, uniform or all (default: all; for sweep, needle and random)"},
  {"input-std", "X", kRuns, kCheck, kRare, "Standard deviation of generated inputs (default: 1)"},
  {"atol", "X", kChecks, kCheck, kRare, "allclose's absolute tolerance (default: by dtype)"},
  {"rtol", "X", kChecks, kCheck, kRare, "allclose's relative tolerance (default: by dtype)"},
  {"verdict", "NAME", kChecks, kCheck, kRare, "strict (default), or allclose to let it decide alone"},
  {"inject", "FAULT", kRuns, kCheck, kRare, "Plant a fault in the ranks' plan, to see it caught"},

  {"self-test", "", kValidate, kRun, kCommon, "Plant each fault in turn; succeed only if all are caught"},
  {"config", "NAME|FILE", kRuns, kRun, kCommon, "A suite of cases; flags beside it win"},
  {"device", "NAME", kDevices, kRun, kCommon, "auto (default), cpu or cuda"},
  {"use-cuda", "", kDevices, kRun, kRare, "--device cuda", {}, "device=cuda"},
  {"transport", "NAME", kDevices, kRun, kRare, "auto (default), shm, nccl or mpi"},
  {"rendezvous", "DIR", kDevices, kRun, kRare,
   "Under srun or torchrun: a folder that all hosts share, for the ranks to meet in"},
  {"kernel", "NAME", kDevices, kRun, kRare,
   "auto (default); avx512-bf16, avx512, avx2, neon or portable; on a GPU, wgmma or mma"},
  {"threads", "N", kDevices, kRun, kRare, "For each CPU rank (default: cores / most ranks)"},
  {"timeout", "S", kDevices, kRun, kRare, "Seconds without progress before giving up (default: 60)"},
  {"nccl", "PATH", kDevices, kRun, kRare, "libnccl.so.2 or its folder (default: $RINGBENCH_NCCL)"},
  {"nccl-share-gpus", "", kDevices, kRun, kRare,
   "Use NCCL even between ranks that share a GPU, over sockets; NCCL does not support this"},
  {"rehearse", "", kSweep, kRun, kCommon, "Time each rank's compute by turns on one device, with no transfers"},
  {"samples", "N", kSweep, kRun, kRare, "Samples a case (default: until the median is steady)"},
  {"max-time", "S", kSweep, kRun, kRare, "Seconds of sampling a case (default: 3)"},
  {"threshold", "PERCENT", kCompare, kRun, kCommon, "A slowdown past this is a regression (default: 5%)"},
  {"gpu-count", "N", kAdvise | kSweep, kRun, kCommon, "GPUs to advise for"},
  {"max-length", "N", kAdvise | kDoctor, kRun, kCommon, "The longest sequence, in tokens"},
  {"phase", "NAME", kAdvise, kRun, kCommon, "train (default), prefill or decode"},
  {"hardware", "NAME|FILE", kAdvise, kRun, kCommon,
   "h100-sxm (default), h200, b200, a100-sxm, ..., or doctor's JSON"},
  {"gpus-per-node", "N", kAdvise, kRun, kRare, "GPUs that share fast links (default: the profile's)"},
  {"tensor-parallel", "N", kAdvise, kRun, kCommon, "GPUs that already split the heads (default: 1)"},
  {"framework", "NAME", kAdvise, kRun, kCommon,
   "Megatron-LM, DeepSpeed, Axolotl, Accelerate, torchtitan or vLLM"},
  {"memory", "GB", kAdvise, kRun, kRare, "Of one GPU, as 80GB or 512MiB (default: the profile's)"},
  {"reserved-memory", "GB", kAdvise, kRun, kCommon, "What weights, optimiser and the rest take of each GPU"},
  {"recompute", "", kAdvise, kRun, kRare, "Layers are recomputed for the backward pass, and save nothing"},
  {"min-efficiency", "PERCENT", kAdvise, kRun, kRare, "That the best size has to keep (default: 80%)"},
  {"attention-tflops", "X", kAdvise, kRun, kRare,
   "One GPU's rate in your own stack, for this phase, on a long causal sequence"},
  {"results", "FILE", kAdvise, kRun, kCommon, "A sweep's JSON, whose times replace predictions"},

  {"json", "FILE", kCases | kAdvise | kDoctor | kCompare, kOutput, kCommon,
   "Write the results; - is standard output"},
  {"html", "FILE", kReport, kOutput, kCommon, "Write one self-contained page; - is standard output"},
  {"csv", "FILE", kReport, kOutput, kCommon, "Write a row for each case"},
  {"markdown", "FILE", kReport, kOutput, kCommon, "Write tables for an issue or a pull request"},
  {"save", "FILE", kValidate, kOutput, kCommon, "Write one case's inputs and results as safetensors"},
  {"save-inputs", "FILE", kValidate, kOutput, kRare, "Write one case's inputs, without running it"},
  {"breakdown", "", kSweep, kOutput, kCommon, "Time compute and transfers apart, and say what bounds each case"},
  {"trace", "FILE", kSweep, kOutput, kRare, "Write a timeline of each case for Perfetto"},
  {"all", "", kAdvise, kOutput, kRare, "List every candidate"},
  {"dry-run", "", kRuns, kOutput, kCommon, "List the cases with their memory and estimated time"},
});

// Where a flag means something narrower to one command, or matters more or less to its users.
struct Variant {
  std::string_view name;
  Commands command;
  bool common;
  std::string_view help = {};
};
constexpr auto kVariants = std::to_array<Variant>({
  {"ranks", kCheckFiles, kCommon, "The ranks that computed the tensors, to line errors up with their shards"},
  {"dtype", kCheckFiles, kCommon, "What they were computed in, if the files are wider (default: the files')"},
  {"model", kCheckFiles, kRare, "A preset, config.json or folder whose heads the tensors must have"},
  {"layout", kCheckFiles, kCommon, "The order of the axes: bshd, bhsd or sbhd"},
  {"scale", kCheckFiles, kCommon},
  {"window", kCheckFiles, kCommon},
  {"mask", kAdvise, kRare, "causal (default) or none"},
  {"dtype", kAdvise, kRare},
  {"batch", kAdvise, kRare, "Batch rows (default: 1)"},
});
// clang-format on

}  // namespace

std::span<const Flag> flags() { return kFlags; }

const Flag* find_flag(std::string_view name) {
  const std::string wanted = canonical(name);
  for (const Flag& flag : kFlags) {
    if (flag.name == wanted || (!wanted.empty() && flag.alias == wanted)) return &flag;
  }
  return nullptr;
}

Flag as_taken_by(Flag flag, Commands command) {
  const bool multiplies =
      flag.value.ends_with(",..") && (flag.group != kMask || flag.name == "mask");
  if (multiplies && (command & kPlans) == 0) flag.value.remove_suffix(3);  // one case only
  for (const Variant& variant : kVariants) {
    if (variant.name != flag.name || variant.command != command) continue;
    flag.common = variant.common;
    if (!variant.help.empty()) flag.help = variant.help;
  }
  return flag;
}

std::string_view group_name(Flag::Group group) {
  constexpr std::array kNames = {"Shape", "Mask", "Features", "Checking", "Run", "Output"};
  return kNames[group];
}

}  // namespace ringbench
