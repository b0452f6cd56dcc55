#include "tool/cli/flags.hpp"

#include <algorithm>
#include <array>

#include "tool/base/text.hpp"
#include "tool/problem/case_fields.hpp"
#include "tool/problem/gpu_kernels.hpp"

namespace ringbench {
namespace {

using Group = Flag::Group;

std::string kernel_help() {
  std::vector<std::string_view> gpu_kernels;
  gpu_kernels.reserve(kGpuKernels.size());
  for (const GpuKernel& kernel : kGpuKernels) gpu_kernels.push_back(kernel.name);
  return "auto (default); avx512-bf16, avx512, avx2, neon or portable; on a GPU, " +
         join(gpu_kernels, ", ", " or ");
}

const std::string kKernelHelp = kernel_help();

// These are the flags that do not set a field of a case.
// clang-format off
const auto kOtherFlags = std::to_array<Flag>({
  {.name = "striped-ring-attn", .commands = kRuns | kPlan, .group = Group::shape,
   .help = "--algorithm striped",
   .short_for = {.flag = "algorithm", .value = "striped"}, .listed_before = "ranks"},
  {.name = "model", .value = "NAME|FILE", .commands = kRuns | kPlan | kCheckFiles | kAdvise,
   .group = Group::shape, .common = true,
   .help = "The attention of a preset (llama-3.1-8b), a config.json or its folder",
   .listed_before = "heads"},
  {.name = "model-layer", .value = "N|KIND", .commands = kRuns | kPlan | kCheckFiles,
   .group = Group::shape,
   .help = "Only that layer of --model, from 0, or its full, sliding or chunked layers",
   .listed_before = "heads"},
  {.name = "layers", .value = "N", .commands = kAdvise, .group = Group::shape,
   .help = "Layers that share the memory (default: the model's, or 1)",
   .listed_before = "dtype"},
  {.name = "sliding-layers", .value = "N", .commands = kAdvise, .group = Group::shape,
   .help = "Those with --window or --window-size (default: the model's, or all)",
   .listed_before = "dtype"},
  {.name = "shards", .value = "NAME", .commands = kCheckFiles, .group = Group::shape,
   .common = true,
   .help = "Each rank has a file: ring, striped, zigzag (in each document), head-tail, "
           "partial or dcp"},

  {.name = "causal", .commands = kRuns | kPlan | kCheckFiles | kAdvise, .group = Group::mask,
   .help = "--mask causal",
   .short_for = {.flag = "mask", .value = "causal", .value_if_off = "none"},
   .listed_before = "lengths"},

  {.name = "layer", .commands = kRuns, .group = Group::features,
   .help = "Run the whole RingAttention layer",
   .listed_before = "dim"},

  {.name = "inputs", .value = "FILE", .commands = kRuns, .group = Group::checking, .common = true,
   .help = "Take q, k and v from safetensors, .npz or a folder of .npy",
   .listed_before = "seed"},
  {.name = "ignore", .value = "NAME,..", .commands = kRuns | kCheckFiles, .group = Group::checking,
   .help = "Leave these tensors of --inputs out; * is a wildcard",
   .listed_before = "seed"},
  {.name = "rows", .value = "NAME", .commands = kValidate | kCheckFiles, .group = Group::checking,
   .help = "sample (default), or all to compare every row however long that takes"},
  {.name = "allow", .value = "NAME,..", .commands = kRuns | kCheckFiles, .group = Group::checking,
   .help = "For --impl: accept 16-bit-sums, 16-bit-scores, 8-bit-scores or dirty-padding"},
  {.name = "pattern", .value = "NAME,..", .commands = kRuns, .group = Group::checking,
   .help = "random, peaked, needle, uniform or all (default: all; for sweep, needle and random)"},
  {.name = "input-std", .value = "X", .commands = kRuns, .group = Group::checking,
   .help = "Standard deviation of generated inputs (default: 1)"},
  {.name = "atol", .value = "X", .commands = kRuns | kCheckFiles, .group = Group::checking,
   .help = "allclose's absolute tolerance (default: by dtype)"},
  {.name = "rtol", .value = "X", .commands = kRuns | kCheckFiles, .group = Group::checking,
   .help = "allclose's relative tolerance (default: by dtype)"},
  {.name = "verdict", .value = "NAME", .commands = kRuns | kCheckFiles, .group = Group::checking,
   .help = "strict (default), or allclose to let it decide alone"},
  {.name = "inject", .value = "FAULT", .commands = kRuns, .group = Group::checking,
   .help = "Plant a fault in the ranks' plan, to see it caught"},

  {.name = "self-test", .commands = kValidate, .group = Group::run, .common = true,
   .help = "Plant each fault in turn; succeed only if all are caught"},
  {.name = "no-skip", .commands = kRuns, .group = Group::run,
   .help = "Fail if any case is skipped"},
  {.name = "config", .value = "NAME|FILE", .commands = kRuns, .group = Group::run, .common = true,
   .help = "A suite of cases, such as smoke"},
  {.name = "python", .value = "PATH", .commands = kRuns, .group = Group::run,
   .help = "For --impl: an interpreter that has PyTorch (default: $RINGBENCH_PYTHON, or python3)"},
  {.name = "no-shrink", .commands = kRuns, .group = Group::run,
   .help = "For --impl: do not look for the smallest case that shows each kind of failure"},
  {.name = "device", .value = "NAME", .commands = kRuns | kDoctor, .group = Group::run,
   .common = true,
   .help = "auto (default), cpu or cuda"},
  {.name = "use-cuda", .commands = kRuns | kDoctor, .group = Group::run,
   .help = "--device cuda",
   .short_for = {.flag = "device", .value = "cuda"}},
  {.name = "transport", .value = "NAME", .commands = kRuns | kDoctor, .group = Group::run,
   .help = "auto (default), shm, nccl or mpi; gloo for --impl on the CPU"},
  {.name = "rendezvous", .value = "DIR", .commands = kRuns | kDoctor, .group = Group::run,
   .help = "Under srun or torchrun: a folder that all hosts share, for the ranks to meet in"},
  {.name = "kernel", .value = "NAME", .commands = kRuns | kDoctor, .group = Group::run,
   .help = kKernelHelp},
  {.name = "threads", .value = "N", .commands = kRuns | kDoctor, .group = Group::run,
   .help = "For each CPU rank (default: cores / most ranks)"},
  {.name = "timeout", .value = "S", .commands = kRuns | kDoctor, .group = Group::run,
   .help = "Seconds without progress before giving up (default: 60)"},
  {.name = "nccl", .value = "PATH", .commands = kRuns | kDoctor, .group = Group::run,
   .help = "libnccl.so.2 or its folder (default: $RINGBENCH_NCCL)"},
  {.name = "nccl-share-gpus", .commands = kRuns | kDoctor, .group = Group::run,
   .help = "Use NCCL even between ranks that share a GPU, over sockets; NCCL does not support "
           "this"},
  {.name = "rehearse", .commands = kSweep, .group = Group::run, .common = true,
   .help = "Time each rank's compute by turns on one device, with no transfers"},
  {.name = "samples", .value = "N", .commands = kSweep, .group = Group::run,
   .help = "Samples a case (default: until the median is steady)"},
  {.name = "max-time", .value = "S", .commands = kSweep, .group = Group::run,
   .help = "Seconds of sampling a case (default: 3)"},
  {.name = "threshold", .value = "PERCENT", .commands = kCompare, .group = Group::run,
   .common = true,
   .help = "A slowdown past this is a regression (default: 5%)"},
  {.name = "expect", .value = "NAME|FILE", .commands = kDoctor, .group = Group::run,
   .common = true,
   .help = "Fail if a rank or link is well below this hardware profile, or doctor's earlier JSON"},
  {.name = "gpu-count", .value = "N", .commands = kAdvise | kSweep, .group = Group::run,
   .common = true,
   .help = "GPUs to advise for"},
  {.name = "max-length", .value = "N", .commands = kAdvise | kDoctor, .group = Group::run,
   .common = true,
   .help = "The longest sequence, in tokens"},
  {.name = "phase", .value = "NAME", .commands = kAdvise, .group = Group::run, .common = true,
   .help = "train (default), prefill or decode"},
  {.name = "hardware", .value = "NAME|FILE", .commands = kAdvise, .group = Group::run,
   .common = true,
   .help = "h100-sxm (default), h200, b200, a100-sxm, ..., or doctor's JSON"},
  {.name = "gpus-per-node", .value = "N", .commands = kAdvise, .group = Group::run,
   .help = "GPUs that share fast links (default: the profile's)"},
  {.name = "framework", .value = "NAME", .commands = kAdvise, .group = Group::run, .common = true,
   .help = "Megatron-LM, torchtitan, DeepSpeed, Accelerate, Axolotl, TRL, vLLM or SGLang"},
  {.name = "goal", .value = "NAME", .commands = kAdvise, .group = Group::run,
   .help = "throughput (the default for training a --model) or latency"},
  {.name = "tensor-parallel", .value = "N", .commands = kAdvise, .group = Group::run,
   .common = true,
   .help = "GPUs that split the heads (default: searched for a --model, or 1)"},
  {.name = "pipeline-parallel", .value = "N", .commands = kAdvise, .group = Group::run,
   .help = "GPUs that split the layers (default: searched for a --model, or 1)"},
  {.name = "sequence-parallel", .alias = "context-parallel", .value = "N", .commands = kAdvise,
   .group = Group::run,
   .help = "GPUs, or tensor-parallel groups, that split the sequence (default: searched)"},
  {.name = "expert-parallel", .value = "N", .commands = kAdvise, .group = Group::run,
   .help = "GPUs that split a layer's experts (default: searched)"},
  {.name = "global-batch", .value = "N", .commands = kAdvise, .group = Group::run,
   .help = "Sequences in a training step, which caps the data-parallel size (default: any)"},
  {.name = "zero", .value = "STAGE", .commands = kAdvise, .group = Group::run,
   .help = "ZeRO stage from 0 to 3, which is FSDP (default: the framework's, or 3)"},
  {.name = "finetune", .value = "NAME", .commands = kAdvise, .group = Group::run, .common = true,
   .help = "full (default), lora or qlora"},
  {.name = "recompute", .commands = kAdvise, .group = Group::run, .common = true,
   .help = "Layers are recomputed for the backward pass, and save only their input"},
  {.name = "offload", .value = "NAME,..", .commands = kAdvise, .group = Group::run,
   .help = "What is kept in host memory: optimizer, activations or optimizer,activations"},
  {.name = "loss", .value = "NAME", .commands = kAdvise, .group = Group::run,
   .help = "full holds all logits at once, chunked does not (default: the framework's, or chunked)"},
  {.name = "weights", .value = "NAME", .commands = kAdvise, .group = Group::run,
   .help = "A served model's: bf16, fp8 or int4 (default: its quantization_config, or bf16)"},
  {.name = "memory", .value = "GB", .commands = kAdvise, .group = Group::run,
   .help = "Of one GPU, as 80GB or 512MiB (default: the profile's)"},
  {.name = "memory-utilization", .value = "N%", .commands = kAdvise, .group = Group::run,
   .help = "The share of it that the job may use (default: the framework's, or 100%)"},
  {.name = "reserved-memory", .value = "GB", .commands = kAdvise, .group = Group::run,
   .help = "What all but attention takes of each GPU, in place of the estimate"},
  {.name = "min-efficiency", .value = "PERCENT", .commands = kAdvise, .group = Group::run,
   .help = "That the best size has to keep with --goal latency (default: 80%)"},
  {.name = "attention-tflops", .value = "X", .commands = kAdvise, .group = Group::run,
   .help = "One GPU's rate in your own stack, for this phase, on a long causal sequence"},
  {.name = "results", .value = "FILE", .commands = kAdvise, .group = Group::run, .common = true,
   .help = "A sweep's JSON, whose times replace predictions"},

  {.name = "json", .value = "FILE",
   .commands = kRuns | kPlan | kCheckFiles | kAdvise | kDoctor | kCompare, .group = Group::output,
   .common = true,
   .help = "Write the results; - is standard output"},
  {.name = "html", .value = "FILE", .commands = kReport | kAdvise, .group = Group::output, .common = true,
   .help = "Write one self-contained page; - is standard output"},
  {.name = "csv", .value = "FILE", .commands = kReport, .group = Group::output, .common = true,
   .help = "Write a row for each case"},
  {.name = "markdown", .value = "FILE", .commands = kReport, .group = Group::output,
   .common = true,
   .help = "Write tables for an issue or a pull request"},
  {.name = "save", .value = "FILE", .commands = kValidate, .group = Group::output, .common = true,
   .help = "Write one case's inputs and results as safetensors"},
  {.name = "save-inputs", .value = "FILE", .commands = kValidate, .group = Group::output,
   .help = "Write one case's inputs, without running it"},
  {.name = "breakdown", .commands = kSweep, .group = Group::output, .common = true,
   .help = "Time compute and transfers apart, and say what bounds each case"},
  {.name = "trace", .value = "FILE", .commands = kSweep, .group = Group::output,
   .help = "Write a timeline of each case for Perfetto"},
  {.name = "all", .commands = kAdvise, .group = Group::output,
   .help = "List every candidate"},
  {.name = "dry-run", .commands = kRuns, .group = Group::output, .common = true,
   .help = "List the cases with their memory and estimated time"},
});

// A flag may mean something narrower to one command, or matter more or less to its users.
struct HelpForCommand {
  std::string_view flag;
  Commands command;
  bool common = false;
  std::string_view help;  // If this is empty, the flag keeps its own.
};

constexpr auto kHelpForCommands = std::to_array<HelpForCommand>({
  {.flag = "ranks", .command = kCheckFiles, .common = true,
   .help = "The ranks that computed the tensors, to line errors up with their shards"},
  {.flag = "dtype", .command = kCheckFiles, .common = true,
   .help = "What they were computed in, if the files are wider (default: the files')"},
  {.flag = "model", .command = kCheckFiles, .common = false,
   .help = "A preset, config.json or folder that gives the heads, mask and scale"},
  {.flag = "layout", .command = kCheckFiles, .common = true,
   .help = "The order of the axes: bshd, bhsd or sbhd"},
  {.flag = "mask", .command = kCheckFiles, .common = true,
   .help = "none, causal (default, unless the files hold a dense mask), padding or padding-causal"},
  {.flag = "sinks", .command = kCheckFiles, .common = false,
   .help = "Insist on the tensor sinks, which is used whenever the files hold it"},
  {.flag = "ignore", .command = kCheckFiles, .common = true,
   .help = "Leave these tensors out; * is a wildcard"},
  {.flag = "allow", .command = kCheckFiles, .common = true,
   .help = "Accept 16-bit-sums, 16-bit-scores, 8-bit-scores or dirty-padding"},
  {.flag = "rows", .command = kCheckFiles, .common = true},
  {.flag = "scale", .command = kCheckFiles, .common = true},
  {.flag = "window", .command = kCheckFiles, .common = true},
  {.flag = "transport", .command = kDoctor, .common = false, .help = "auto (default), shm, nccl or mpi"},
  {.flag = "algorithm", .command = kPlan, .common = true,
   .help = "ring, striped, tree (the default three), zigzag, allgather, ulysses, hybrid, "
           "ring-decode, dcp, naive or all"},
  {.flag = "mask", .command = kAdvise, .common = false, .help = "causal or none (default: the model's, or causal)"},
  {.flag = "dtype", .command = kAdvise, .common = false},
  {.flag = "model", .command = kAdvise, .common = true,
   .help = "A preset (llama-3.1-8b), a config.json or its folder, to count the whole job"},
  {.flag = "gpu-count", .command = kAdvise, .common = true,
   .help = "GPUs to advise for, or a list or range such as 8:64"},
  {.flag = "max-length", .command = kAdvise, .common = true,
   .help = "The longest sequence in tokens, or a list or range such as 32k:1m"},
  {.flag = "batch", .command = kAdvise, .common = false, .help = "Batch rows (default: 1)"},
});
// clang-format on

std::vector<Flag> flags_in_help_order() {
  std::vector<Flag> declared;
  for (const CaseField& field : case_fields()) declared.push_back(field.flag);
  declared.insert(declared.end(), kOtherFlags.begin(), kOtherFlags.end());
  std::ranges::stable_sort(declared, {}, &Flag::group);

  std::vector<Flag> ordered;
  for (const Flag& flag : declared) {
    if (flag.listed_before.empty()) ordered.push_back(flag);
  }
  for (const Flag& flag : declared) {
    if (flag.listed_before.empty()) continue;
    ordered.insert(std::ranges::find(ordered, flag.listed_before, &Flag::name), flag);
  }
  return ordered;
}

}  // namespace

std::span<const Flag> flags() {
  static const std::vector<Flag> all = flags_in_help_order();
  return all;
}

const Flag* find_flag(std::string_view name) {
  const std::string wanted = canonical(name);
  if (wanted.empty()) return nullptr;
  for (const Flag& flag : flags()) {
    if (flag.name == wanted || flag.alias == wanted) return &flag;
  }
  return nullptr;
}

Flag as_taken_by(Flag flag, Commands command) {
  const bool takes_one_case = (command & (kRuns | kPlan)) == 0;
  const CaseField* field = find_case_field(flag.name);
  if (takes_one_case && field != nullptr && field->multiplies_cases()) {
    flag.value = flag.value.substr(0, flag.value.find(','));
  }
  for (const HelpForCommand& own : kHelpForCommands) {
    if (own.flag != flag.name || own.command != command) continue;
    flag.common = own.common;
    if (!own.help.empty()) flag.help = own.help;
  }
  return flag;
}

bool describes_case(const Flag& flag) {
  return flag.group == Group::shape || flag.group == Group::mask || flag.group == Group::features ||
         flag.name == "inputs" || flag.name.starts_with("save");
}

std::string_view group_name(Flag::Group group) {
  switch (group) {
    case Group::shape:
      return "Shape";
    case Group::mask:
      return "Mask";
    case Group::features:
      return "Features";
    case Group::checking:
      return "Checking";
    case Group::run:
      return "Run";
    case Group::output:
      return "Output";
  }
  return "";
}

}  // namespace ringbench
