#include "tool/cli/flags.hpp"

#include <algorithm>
#include <array>

#include "tool/base/text.hpp"
#include "tool/problem/case_fields.hpp"

namespace ringbench {
namespace {

using Group = Flag::Group;

// These are the flags that do not set a field of a case, in a table for each Flag::Scope.
// clang-format off
constexpr auto kProblemFlags = std::to_array<Flag>({
  {.name = "striped-ring-attn", .commands = kRuns | kPlan, .group = Group::parallelism,
   .help = "The same as --algorithm striped",
   .short_for = {.flag = "algorithm", .value = "striped"}},
  {.name = "shards", .value = "NAME", .commands = kCheckFiles, .group = Group::parallelism,
   .help = "How the tokens were dealt, if each rank has a file: {names}. zigzag is within each "
           "document, and head-tail is over the whole sequence, as in PyTorch. Under partial and "
           "dcp, the ranks split the keys of a decode step"},
  {.name = "model", .value = "NAME|FILE", .commands = kRuns | kPlan | kCheckFiles | kAdvise,
   .group = Group::shape,
   .help = "The attention of a preset (llama-3.1-8b), a config.json or its folder. Its heads, "
           "masks and scale replace the defaults of other flags. The presets are {names}",
   .listed_before = "seq-len"},
  {.name = "model-layer", .value = "N|KIND", .commands = kRuns | kPlan | kCheckFiles,
   .group = Group::shape,
   .help = "Keep only layer N of --model, counted from 0, or its {names} layers",
   .by_default = "a case for each kind of layer",
   .listed_before = "seq-len"},
  {.name = "layers", .value = "N", .commands = kAdvise, .group = Group::shape,
   .help = "The number of layers",
   .by_default = "the model's, or 1"},
  {.name = "sliding-layers", .value = "N", .commands = kAdvise, .group = Group::shape,
   .help = "How many layers have the window",
   .by_default = "the model's, or all"},
  {.name = "causal", .commands = kRuns | kPlan | kCheckFiles | kAdvise, .group = Group::mask,
   .help = "The same as --mask causal",
   .short_for = {.flag = "mask", .value = "causal", .value_if_off = "none"},
   .listed_before = "lengths"},
  {.name = "layer", .commands = kRuns, .group = Group::layer,
   .help = "Run the whole RingAttention layer, with its projections",
   .listed_before = "dim"},
  {.name = "inputs", .value = "FILE", .commands = kRuns, .group = Group::inputs,
   .help = "Take q, k and v from safetensors, an .npz file or a folder of .npy files. Their "
           "shapes and dtype replace the defaults of other flags",
   .listed_before = "seed"},
});

constexpr auto kCheckingFlags = std::to_array<Flag>({
  {.name = "ignore", .value = "NAME,..", .commands = kRuns | kCheckFiles, .group = Group::inputs,
   .help = "Leave these tensors of --inputs out; * is a wildcard",
   .listed_before = "seed"},
  {.name = "pattern", .value = "NAME,..", .commands = kRuns, .group = Group::inputs,
   .help = "The kinds of generated input: {names}. A case must pass on each",
   .by_default = "all, or random with --save and --save-inputs"},
  {.name = "input-std", .value = "X", .commands = kRuns, .group = Group::inputs,
   .help = "The standard deviation of generated inputs",
   .by_default = "1"},
  {.name = "rows", .value = "NAME", .commands = kValidate | kCheckFiles, .group = Group::verdict,
   .help = "Which rows are compared with the reference: {names}. A sample is every row while "
           "that is quick, and all takes as long as it needs",
   .by_default = "sample"},
  {.name = "allow", .value = "NAME,..", .commands = kRuns | kCheckFiles, .group = Group::verdict,
   .help = "Accept a known looseness in a function of --impl: {names}"},
  {.name = "atol", .value = "X", .commands = kRuns | kCheckFiles, .group = Group::verdict,
   .help = "The absolute tolerance of allclose. The default grows with large values and scores",
   .by_default = "{usual}"},
  {.name = "rtol", .value = "X", .commands = kRuns | kCheckFiles, .group = Group::verdict,
   .help = "The relative tolerance of allclose",
   .by_default = "{usual}"},
  {.name = "verdict", .value = "NAME", .commands = kRuns | kCheckFiles, .group = Group::verdict,
   .help = "strict holds each row to the error that rounding can explain, and to allclose. With "
           "the value allclose, the bounds on rounding are only reported",
   .by_default = "strict"},
  {.name = "inject", .value = "FAULT", .commands = kRuns, .group = Group::verdict,
   .help = "Plant a fault in the algorithm, to see it caught. The faults are {names}"},
});

constexpr auto kRunFlags = std::to_array<Flag>({
  {.name = "config", .value = "NAME|FILE", .commands = kRuns, .group = Group::inputs,
   .help = "Run a suite of cases, either a built-in one (smoke) or a JSON file. Flags on the "
           "command line override it. The built-in suites are {names}",
   .listed_before = "seed"},
  {.name = "python", .value = "PATH", .commands = kRuns, .group = Group::function,
   .help = "The interpreter for --impl, which must have PyTorch",
   .by_default = "$RINGBENCH_PYTHON, else the one that pip installed ringbench in, else python3"},
  {.name = "no-shrink", .commands = kRuns, .group = Group::function,
   .help = "Do not look for the smallest case that shows each kind of failure"},
  {.name = "self-test", .commands = kValidate, .group = Group::verdict,
   .help = "Plant each fault of --inject in turn, and succeed only if all are caught"},
  {.name = "no-skip", .commands = kRuns, .group = Group::verdict,
   .help = "Exit 1 if any case is skipped"},
  {.name = "threshold", .value = "PERCENT", .commands = kCompare, .group = Group::verdict,
   .help = "A case that is slower by more than this is a regression",
   .by_default = "5%"},
  {.name = "expect", .value = "NAME|FILE", .commands = kDoctor, .group = Group::verdict,
   .help = "Exit 1 if a rank or link is well below a hardware profile or an earlier doctor's "
           "JSON. The built-in profiles are {names}"},
  {.name = "rehearse", .commands = kSweep, .group = Group::timing,
   .help = "Time many ranks' compute by turns on one device, without transfers"},
  {.name = "breakdown", .commands = kSweep, .group = Group::timing,
   .help = "Time compute and transfers apart, and say what limits each case"},
  {.name = "samples", .value = "N", .commands = kSweep, .group = Group::timing,
   .help = "Time each case N times",
   .by_default = "until the median is steady"},
  {.name = "max-time", .value = "S", .commands = kSweep, .group = Group::timing,
   .help = "Stop timing a case after S seconds",
   .by_default = "3, or no limit with --samples"},
  {.name = "device", .value = "NAME", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "{names}. auto takes the GPUs if there are any, and cuda never falls back to the CPU",
   .by_default = "auto"},
  {.name = "use-cuda", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "The same as --device cuda",
   .short_for = {.flag = "device", .value = "cuda"}},
  {.name = "kernel", .value = "NAME", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "The attention kernel: {names}. auto takes the fastest that works on this machine",
   .by_default = "auto"},
  {.name = "threads", .value = "N", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "Threads for each CPU rank",
   .by_default = "the cores, divided by the largest rank count"},
  {.name = "transport", .value = "NAME", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "How the ranks exchange tensors: {names}. shm is shared memory, and mpi needs mpirun "
           "or srun",
   .by_default = "auto"},
  {.name = "rendezvous", .value = "DIR", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "Under srun or torchrun: a folder that all hosts share, in which the ranks find one "
           "another"},
  {.name = "timeout", .value = "S", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "Give up after S seconds without progress. A function of --impl gets S seconds a call, "
           "and more for a long case. Unless this flag is given, it has also hung once all its "
           "ranks have been idle for 5 s",
   .by_default = "60"},
  {.name = "nccl", .value = "PATH", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "libnccl.so.2 or its folder",
   .by_default = "$RINGBENCH_NCCL, else the loader's path, else a Python environment's"},
  {.name = "nccl-share-gpus", .commands = kRuns | kDoctor, .group = Group::machine,
   .help = "Use NCCL even between ranks that share a GPU. It then runs over sockets, in a way "
           "that NCCL does not support"},
  {.name = "gpu-count", .value = "N", .commands = kAdvise | kSweep, .group = Group::machine,
   .help = "The number of GPUs to recommend a size for"},
  {.name = "max-length", .value = "N", .commands = kAdvise | kDoctor, .group = Group::shape,
   .help = "The longest sequence that you will run. Under 8,192 tokens a ring does not pay, and "
           "the machine is reported as not ready",
   .listed_before = "batch"},
  {.name = "hardware", .value = "NAME|FILE", .commands = kAdvise, .group = Group::machine,
   .help = "The GPUs, as a profile's name (h200), its file, or doctor's JSON. The built-in "
           "profiles are {names}",
   .by_default = "h100-sxm, or the GPUs of --results"},
  {.name = "gpus-per-node", .value = "N", .commands = kAdvise, .group = Group::machine,
   .help = "How many GPUs share fast links",
   .by_default = "the profile's"},
  {.name = "memory", .value = "GB", .commands = kAdvise, .group = Group::machine,
   .help = "One GPU's memory, such as 80GB or 512MiB. 80, 80GB and 80GiB all mean GiB",
   .by_default = "the profile's"},
  {.name = "memory-utilization", .value = "N%", .commands = kAdvise, .group = Group::machine,
   .help = "The share of a GPU's memory that the job may use",
   .by_default = "the framework's, or 100%"},
  {.name = "reserved-memory", .value = "GB", .commands = kAdvise, .group = Group::machine,
   .help = "The memory that everything but attention takes on each GPU",
   .by_default = "estimated from the model"},
  {.name = "attention-tflops", .value = "X", .commands = kAdvise, .group = Group::machine,
   .help = "One GPU's attention rate in your own stack, in this phase, on a causal sequence of "
           "8k to 16k tokens",
   .by_default = "the profile's"},
  {.name = "results", .value = "FILE", .commands = kAdvise, .group = Group::machine,
   .help = "A sweep's JSON, whose measured times replace the modelled ones"},
  {.name = "phase", .value = "NAME", .commands = kAdvise, .group = Group::job,
   .help = "{names}",
   .by_default = "train, or decode if the framework only serves"},
  {.name = "framework", .value = "NAME", .commands = kAdvise, .group = Group::job,
   .help = "Keep to what a framework can do, and print its settings: {names}"},
  {.name = "goal", .value = "NAME", .commands = kAdvise, .group = Group::job,
   .help = "What the best layout is best at: {names}",
   .by_default = "throughput for training a --model, or else latency"},
  {.name = "min-efficiency", .value = "PERCENT", .commands = kAdvise, .group = Group::job,
   .help = "With --goal latency, take the largest sequence-parallel size at which attention "
           "keeps this efficiency",
   .by_default = "80%"},
  {.name = "weights", .value = "NAME", .commands = kAdvise, .group = Group::job,
   .help = "The format of a served model's weights: {names}",
   .by_default = "the model's quantization_config, or bf16"},
  {.name = "sequence-parallel", .alias = "context-parallel", .value = "N", .commands = kAdvise,
   .group = Group::parallelism,
   .help = "How many ways the sequence is split",
   .by_default = "searched"},
  {.name = "tensor-parallel", .value = "N", .commands = kAdvise, .group = Group::parallelism,
   .help = "How many GPUs split the heads",
   .by_default = "searched for a --model, or else 1"},
  {.name = "pipeline-parallel", .value = "N", .commands = kAdvise, .group = Group::parallelism,
   .help = "How many GPUs split the layers",
   .by_default = "searched for a --model, or else 1"},
  {.name = "expert-parallel", .value = "N", .commands = kAdvise, .group = Group::parallelism,
   .help = "How many GPUs split a layer's experts",
   .by_default = "searched"},
  {.name = "finetune", .value = "NAME", .commands = kAdvise, .group = Group::training,
   .help = "Which weights are trained: {names}",
   .by_default = "full"},
  {.name = "recompute", .commands = kAdvise, .group = Group::training,
   .help = "Activation checkpointing: each layer keeps only its input"},
  {.name = "zero", .value = "STAGE", .commands = kAdvise, .group = Group::training,
   .help = "The ZeRO stage: {names}. Stage 3 is FSDP",
   .by_default = "the framework's, or 3"},
  {.name = "offload", .value = "NAME,..", .commands = kAdvise, .group = Group::training,
   .help = "What is kept in host memory: {names}",
   .by_default = "none"},
  {.name = "loss", .value = "NAME", .commands = kAdvise, .group = Group::training,
   .help = "Whether a rank holds all its tokens' logits at once (full) or not (chunked)",
   .by_default = "the framework's, or chunked"},
  {.name = "global-batch", .value = "N", .commands = kAdvise, .group = Group::training,
   .help = "Sequences in a training step, which caps the data-parallel size",
   .by_default = "any"},
  {.name = "json", .value = "FILE",
   .commands = kRuns | kPlan | kCheckFiles | kAdvise | kDoctor | kCompare, .group = Group::output,
   .help = "Write the results as JSON; - is standard output"},
  {.name = "html", .value = "FILE", .commands = kReport | kAdvise, .group = Group::output,
   .help = "Write one self-contained page; - is standard output"},
  {.name = "csv", .value = "FILE", .commands = kReport, .group = Group::output,
   .help = "Write a row for each case; - is standard output"},
  {.name = "markdown", .value = "FILE", .commands = kReport, .group = Group::output,
   .help = "Write tables for an issue or a pull request; - is standard output"},
  {.name = "save", .value = "FILE", .commands = kValidate, .group = Group::output,
   .help = "Write one case's inputs and results as safetensors. Where a default is a list, its "
           "first value is used"},
  {.name = "save-inputs", .value = "FILE", .commands = kValidate, .group = Group::output,
   .help = "Write one case's inputs as safetensors, without running it"},
  {.name = "trace", .value = "FILE", .commands = kSweep, .group = Group::output,
   .help = "Write a timeline of each case for Perfetto"},
  {.name = "all", .commands = kAdvise, .group = Group::output,
   .help = "List every candidate, with the reason if it is ruled out"},
  {.name = "dry-run", .commands = kRuns, .group = Group::output,
   .help = "List the cases with their memory and estimated time, and run nothing"},
});
// clang-format on

std::vector<Flag> flags_in_help_order() {
  std::vector<Flag> declared;
  for (const CaseField& field : case_fields()) declared.push_back(field.flag);
  const auto declare = [&](std::span<const Flag> table, Flag::Scope scope) {
    for (const Flag& flag : table) declared.emplace_back(flag).scope = scope;
  };
  declare(kProblemFlags, Flag::Scope::problem);
  declare(kCheckingFlags, Flag::Scope::checking);
  declare(kRunFlags, Flag::Scope::run);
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

bool describes_case(const Flag& flag) {
  return flag.scope == Flag::Scope::problem || flag.name.starts_with("save");
}

}  // namespace ringbench
