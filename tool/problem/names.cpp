#include "tool/problem/names.hpp"

#include "tool/problem/dtypes.hpp"

namespace ringbench {

template <>
const std::vector<Spelling<DType>>& spellings() {
  static const std::vector<Spelling<DType>> table = [] {
    std::vector<Spelling<DType>> names;
    for (const DTypeTraits& row : kDTypes) {
      names.push_back({row.dtype, row.name});
      for (const std::string_view other : row.other_names) {
        if (!other.empty()) names.push_back({row.dtype, other});
      }
    }
    return names;
  }();
  return table;
}

template <>
const std::vector<Spelling<Mask>>& spellings() {
  using enum Mask;
  static const std::vector<Spelling<Mask>> table = {{none, "none"},
                                                    {causal, "causal"},
                                                    {padding, "padding"},
                                                    {padding_causal, "padding-causal"},
                                                    {none, "no-mask"},
                                                    {causal, "causal-mask"},
                                                    {padding, "padding-mask"},
                                                    {padding_causal, "padding-causal-mask"}};
  return table;
}

template <>
const std::vector<Spelling<CausalAlign>>& spellings() {
  using enum CausalAlign;
  // PyTorch's CausalVariant calls them lower-right and upper-left.
  static const std::vector<Spelling<CausalAlign>> table = {{bottom_right, "bottom-right"},
                                                           {top_left, "top-left"},
                                                           {bottom_right, "lower-right"},
                                                           {top_left, "upper-left"}};
  return table;
}

template <>
const std::vector<Spelling<Layout>>& spellings() {
  using enum Layout;
  static const std::vector<Spelling<Layout>> table = {
      {bshd, "bshd"}, {bhsd, "bhsd"}, {sbhd, "sbhd"}};
  return table;
}

template <>
const std::vector<Spelling<Packing>>& spellings() {
  using enum Packing;
  static const std::vector<Spelling<Packing>> table = {
      {separate, "separate"}, {kvpacked, "kvpacked"}, {qkvpacked, "qkvpacked"}};
  return table;
}

template <>
const std::vector<Spelling<Pattern>>& spellings() {
  using enum Pattern;
  static const std::vector<Spelling<Pattern>> table = {{random, "random"},
                                                       {peaked, "peaked"},
                                                       {needle, "needle"},
                                                       {uniform, "uniform"},
                                                       {file, "file"}};
  return table;
}

template <>
const std::vector<Spelling<Verdict>>& spellings() {
  using enum Verdict;
  static const std::vector<Spelling<Verdict>> table = {{strict, "strict"}, {allclose, "allclose"}};
  return table;
}

template <>
const std::vector<Spelling<Allowance>>& spellings() {
  using enum Allowance;
  static const std::vector<Spelling<Allowance>> table = {{sums_in_16_bits, "16-bit-sums"},
                                                         {scores_in_16_bits, "16-bit-scores"},
                                                         {scores_in_8_bits, "8-bit-scores"},
                                                         {dirty_padding, "dirty-padding"}};
  return table;
}

template <>
const std::vector<Spelling<DeviceKind>>& spellings() {
  using enum DeviceKind;
  static const std::vector<Spelling<DeviceKind>> table = {
      {cpu, "cpu"}, {cuda, "cuda"}, {cuda, "gpu"}};
  return table;
}

template <>
const std::vector<Spelling<TransportKind>>& spellings() {
  using enum TransportKind;
  static const std::vector<Spelling<TransportKind>> table = {
      {shm, "shm"}, {nccl, "nccl"}, {mpi, "mpi"}, {gloo, "gloo"}};
  return table;
}

template <>
const std::vector<Spelling<Status>>& spellings() {
  using enum Status;
  static const std::vector<Spelling<Status>> table = {{pass, "pass"},
                                                      {fail, "fail"},
                                                      {error, "error"},
                                                      {skipped, "skipped"},
                                                      {rehearsed, "rehearsed"}};
  return table;
}

template <>
const std::vector<Spelling<Outcome>>& spellings() {
  using enum Outcome;
  static const std::vector<Spelling<Outcome>> table = {{right, "right"},
                                                       {wrong, "wrong"},
                                                       {unsupported, "unsupported"},
                                                       {crashed, "crashed"},
                                                       {hung, "hung"}};
  return table;
}

template <>
const std::vector<Spelling<Exchange>>& spellings() {
  using enum Exchange;
  static const std::vector<Spelling<Exchange>> table = {{ring, "ring"},
                                                        {all_gather, "all_gather"},
                                                        {all_to_all, "all_to_all"},
                                                        {all_reduce, "all_reduce"}};
  return table;
}

template <>
const std::vector<Spelling<ModelPhase>>& spellings() {
  using enum ModelPhase;
  static const std::vector<Spelling<ModelPhase>> table = {
      {train, "train"}, {prefill, "prefill"}, {decode, "decode"}};
  return table;
}

template <>
const std::vector<Spelling<Bound>>& spellings() {
  using enum Bound;
  static const std::vector<Spelling<Bound>> table = {
      {kernel, "kernel"}, {imbalance, "imbalance"}, {link, "link"},
      {copies, "copies"}, {overhead, "overhead"},   {unexplained, "unexplained"}};
  return table;
}

template <>
const std::vector<Spelling<TimeSource>>& spellings() {
  using enum TimeSource;
  static const std::vector<Spelling<TimeSource>> table = {
      {modelled, "modelled"}, {partly_measured, "partly measured"}, {measured, "measured"}};
  return table;
}

template <>
const std::vector<Spelling<Goal>>& spellings() {
  using enum Goal;
  static const std::vector<Spelling<Goal>> table = {{throughput, "throughput"},
                                                    {latency, "latency"}};
  return table;
}

template <>
const std::vector<Spelling<Finetune>>& spellings() {
  using enum Finetune;
  static const std::vector<Spelling<Finetune>> table = {
      {full, "full"}, {lora, "lora"}, {qlora, "qlora"}};
  return table;
}

template <>
const std::vector<Spelling<WeightFormat>>& spellings() {
  using enum WeightFormat;
  static const std::vector<Spelling<WeightFormat>> table = {{bf16, "bf16"},  {fp8, "fp8"},
                                                            {int4, "int4"},  {bf16, "bfloat16"},
                                                            {fp8, "float8"}, {int4, "4bit"}};
  return table;
}

template <>
const std::vector<Spelling<Loss>>& spellings() {
  using enum Loss;
  static const std::vector<Spelling<Loss>> table = {{full, "full"}, {chunked, "chunked"}};
  return table;
}

template <>
const std::vector<Spelling<Offload>>& spellings() {
  using enum Offload;
  static const std::vector<Spelling<Offload>> table = {
      {optimizer, "optimizer"}, {activations, "activations"}, {optimizer, "optimiser"}};
  return table;
}

template <>
const std::vector<Spelling<Fit>>& spellings() {
  using enum Fit;
  static const std::vector<Spelling<Fit>> table = {
      {fits, "fits"}, {tight, "tight"}, {no, "no"}, {unknown, "unknown"}};
  return table;
}

template <>
const std::vector<Spelling<MemoryItem>>& spellings() {
  using enum MemoryItem;
  static const std::vector<Spelling<MemoryItem>> table = {
      {weights, "weights"},
      {gradients, "gradients"},
      {optimizer_state, "optimizer_state"},
      {activations, "activations"},
      {logits, "logits"},
      {kv_cache, "kv_cache"},
      {communication_buffers, "communication_buffers"},
      {runtime_overhead, "runtime_overhead"},
      {reserved, "reserved"},
      {attention, "attention"}};
  return table;
}

template <>
const std::vector<Spelling<SettingsFormat>>& spellings() {
  using enum SettingsFormat;
  static const std::vector<Spelling<SettingsFormat>> table = {
      {flags, "flags"}, {json, "json"}, {yaml, "yaml"}, {toml, "toml"}, {python, "python"}};
  return table;
}

}  // namespace ringbench
