#include "tool/problem/case_fields.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/attention.hpp"
#include "tool/base/text.hpp"
#include "tool/base/thousands.hpp"
#include "tool/base/wire.hpp"
#include "tool/problem/dtypes.hpp"
#include "tool/problem/field_labels.hpp"

namespace ringbench {

namespace {

using Group = Flag::Group;

constexpr unsigned kCaseCommands = kRuns | kPlan | kCheckFiles | kAdvise;

// A case's length is the sum of its documents, which may be far above kMaxLength.
constexpr int64_t kMostTokensInResults = int64_t{1} << 48;

// Queries and results cannot have every dtype that keys can.
constexpr CaseMember dtype_member() {
  CaseMember member = case_member<&Case::dtype>();
  member.accepts = [](std::string_view word) {
    const std::optional<DType> dtype = value_named<DType>(word);
    return dtype && !traits_of(*dtype).is_only_for_kv;
  };
  member.names = [] {
    std::vector<std::string> names;
    for (const DTypeTraits& row : kDTypes) {
      if (!row.is_only_for_kv) names.emplace_back(row.name);
    }
    return names;
  };
  return member;
}

// Keys and values that have the case's dtype go on following it. So that must be set first.
constexpr CaseMember kv_dtype_member() {
  CaseMember member = case_member<&Case::dtype>();
  member.get = [](const Case& c) { return FieldValue(std::string(name_of(c.dtype_of_kv()))); };
  member.set = [](Case& c, const FieldValue& value) {
    c.kv_dtype = value_named<DType>(std::get<std::string>(value));
    if (c.kv_dtype == c.dtype) c.kv_dtype.reset();
  };
  return member;
}

// A layer has only one packing, which therefore goes without saying.
FieldLabel packing_label(const Case& c) {
  if (c.layer || c.packing == Packing::separate) return {};
  return {.phrase = std::string(name_of(c.packing))};
}

// clang-format off
constexpr auto kCaseFields = std::to_array<CaseField>({
  {.key = "algorithm", .member = case_member<&Case::algorithm>(),
   .flag = {.name = "algorithm", .value = "NAME,..", .commands = kRuns | kPlan,
            .group = Group::parallelism,
            .help = "Built-in algorithms to run. The names are {names}. With --impl, validate "
                    "runs none unless this is given, and sweep runs the usual ones beside the "
                    "function. naive is the baseline on one rank. Under --backward or --layer, "
                    "the default has only those that have a backward pass",
            .by_default = "{usual}"},
   .custom_parsing = true, .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "ranks", .member = case_member<&Case::ranks>(),
   .flag = {.name = "ranks", .alias = "world-size", .value = "N,..",
            .commands = kRuns | kPlan | kCheckFiles | kDoctor, .group = Group::parallelism,
            .help = "Processes. Each holds a part of the sequence and takes a GPU, or shares one if there are too few. Under a launcher, the default follows the count that it "
                    "started"},
   .count = {.most = kMaxRanks, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "seq_len", .member = case_member<&Case::seq_len>(),
   .flag = {.name = "seq-len", .value = "N,..", .commands = kRuns | kPlan, .group = Group::shape,
            .help = "Tokens over all the ranks"},
   .count = {.most = kMaxLength, .most_in_results = kMostTokensInResults}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "query_len", .member = case_member<&Case::query_len>(),
   .flag = {.name = "query-len", .value = "N", .commands = kRuns | kPlan, .group = Group::shape,
            .help = "The number of queries. They are the last positions; see --causal-align",
            .by_default = "--seq-len, or 1 for decode"},
   .count = {.most = kMaxLength, .most_in_results = kMostTokensInResults}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = queries_label},

  {.key = "batch", .member = case_member<&Case::batch>(),
   .flag = {.name = "batch", .alias = "batch-size", .value = "N,..",
            .commands = kRuns | kPlan | kAdvise, .group = Group::shape,
            .help = "Sequences in the batch",
            .by_default = "1, or one for each of --lengths"},
   .count = {.most = kMaxBatch, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = batch_label},

  {.key = "heads", .member = case_member<&Case::heads>(),
   .flag = {.name = "heads", .value = "N", .commands = kRuns | kPlan | kAdvise,
            .group = Group::shape,
            .help = "Query heads",
            .by_default = "8"},
   .count = {.most = kMaxHeads, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = heads_label},

  {.key = "kv_heads", .member = case_member<&Case::kv_heads>(),
   .flag = {.name = "kv-heads", .value = "N,..", .commands = kRuns | kPlan | kAdvise,
            .group = Group::shape,
            .help = "Key and value heads, which must divide --heads",
            .by_default = "--heads"},
   .count = {.most = kMaxHeads, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "head_dim", .member = case_member<&Case::head_dim>(),
   .flag = {.name = "head-dim", .alias = "dim-head", .value = "N,..",
            .commands = kRuns | kPlan | kAdvise, .group = Group::shape,
            .help = "The size of a query or key head, at most {most}",
            .by_default = "128"},
   .count = {.most = kMaxHeadDim, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = dims_label},

  {.key = "value_dim", .member = case_member<&Case::value_dim>(),
   .flag = {.name = "value-dim", .value = "N", .commands = kRuns | kPlan | kAdvise,
            .group = Group::shape,
            .help = "The size of a value head, at most {most}",
            .by_default = "--head-dim, up to that limit"},
   .count = {.most = kMaxValueDim, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "dtype", .member = dtype_member(),
   .flag = {.name = "dtype", .value = "NAME,..", .commands = kCaseCommands, .group = Group::storage,
            .help = "{names}. fp32 runs only on the CPU",
            .by_default = "bf16"},
   .csv = CsvPlace::start, .custom_label = dtype_label},

  {.key = "mask", .member = case_member<&Case::mask>(),
   .flag = {.name = "mask", .value = "NAME,..", .commands = kCaseCommands, .group = Group::mask,
            .help = "{names}. The padding masks need --lengths",
            .by_default = "causal, or padding-causal with --lengths"},
   .csv = CsvPlace::start, .custom_label = mask_label},

  {.key = "lengths", .member = case_member<&Case::lengths>(),
   .flag = {.name = "lengths", .value = "N,..", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::mask,
            .help = "The real tokens in each sequence of the batch; the rest is padding. The "
                    "word random draws them"},
   .custom_parsing = true, .csv = CsvPlace::after_outcome},

  {.key = "query_lengths", .member = case_member<&Case::query_lengths>(),
   .flag = {.name = "query-lengths", .value = "N,..", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::mask,
            .help = "The real queries in each sequence of the batch, for cross attention. The "
                    "word random draws them"},
   .custom_parsing = true, .csv = CsvPlace::after_outcome},

  {.key = "documents", .member = case_member<&Case::documents>(),
   .flag = {.name = "documents", .value = "N,..", .commands = kCaseCommands, .group = Group::mask,
            .help = "The lengths of documents that are packed end to end, and do not see one "
                    "another. 4x128 is four of 128 tokens, random:N cuts the sequence into N, "
                    "and random:N:MAX draws N lengths of up to MAX"},
   .custom_parsing = true, .csv = CsvPlace::after_outcome},

  {.key = "window", .member = case_member<&Case::edges, &MaskEdges::window>(),
   .flag = {.name = "window", .value = "W", .commands = kCaseCommands, .group = Group::mask,
            .help = "A query sees only keys that are less than W positions away",
            .by_default = "none"},
   .count = {.most = kMaxLength}, .zero_is_off = true, .csv = CsvPlace::after_outcome,
   .custom_label = window_label},

  {.key = "scale", .member = case_member<&Case::scale>(),
   .flag = {.name = "scale", .value = "X", .commands = kRuns | kCheckFiles,
            .group = Group::features,
            .help = "The factor on each product of a query and a key",
            .by_default = "1/sqrt(head dim)"},
   .real = {.least = -1e4, .most = 1e4}, .csv = CsvPlace::after_outcome},

  {.key = "softcap", .member = case_member<&Case::softcap>(),
   .flag = {.name = "softcap", .value = "C", .commands = kRuns | kCheckFiles,
            .group = Group::features,
            .help = "Each score becomes C * tanh(score / C), after the scale and before ALiBi",
            .by_default = "none"},
   .real = {.least = 1e-3, .most = 1e4}, .zero_is_off = true, .csv = CsvPlace::after_outcome},

  {.key = "alibi", .member = case_member<&Case::alibi>(),
   .flag = {.name = "alibi", .commands = kRuns | kCheckFiles, .group = Group::features,
            .help = "Add -slope * distance to each score, with the ALiBi paper's slopes or a "
                    "file's"},
   .csv = CsvPlace::after_outcome},

  {.key = "sinks", .member = case_member<&Case::sinks>(),
   .flag = {.name = "sinks", .commands = kRuns | kCheckFiles, .group = Group::features,
            .help = "Give each head one more logit in the softmax's denominator"},
   .csv = CsvPlace::after_outcome},

  {.key = "dropout", .member = case_member<&Case::dropout>(),
   .flag = {.name = "dropout", .value = "P", .commands = kRuns | kCheckFiles,
            .group = Group::features,
            .help = "Drop each attention weight with this probability. The same weights are "
                    "dropped on any number of ranks",
            .by_default = "0"},
   .real = {.least = 0, .most = 0.999}, .csv = CsvPlace::after_outcome},

  {.key = "backward", .member = case_member<&Case::backward>(),
   .flag = {.name = "backward", .commands = kRuns | kPlan, .group = Group::features,
            .help = "Also run the backward pass, for dQ, dK and dV",
            .listed_before = "scale"},
   .csv = CsvPlace::start},

  {.key = "layout", .member = case_member<&Case::layout>(),
   .flag = {.name = "layout", .value = "NAME,..", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::storage,
            .help = "The order of the batch, sequence, head and dim axes: {names}",
            .by_default = "bshd"},
   .csv = CsvPlace::after_outcome},

  {.key = "packing", .member = case_member<&Case::packing>(),
   .flag = {.name = "packing", .value = "NAME,..", .commands = kRuns | kPlan,
            .group = Group::storage,
            .help = "Whether Q, K and V share a tensor: {names}",
            .by_default = "separate"},
   .csv = CsvPlace::after_outcome, .custom_label = packing_label},

  {.key = "page_size", .member = case_member<&Case::page_size>(),
   .flag = {.name = "page-size", .value = "N", .commands = kRuns | kPlan, .group = Group::storage,
            .help = "Use a paged KV cache with N tokens a page. Prefill writes it, and decode "
                    "reads it",
            .by_default = "none"},
   .count = {.most = kMaxPageSize}, .zero_is_off = true, .csv = CsvPlace::after_outcome,
   .label = "pages of"},

  {.key = "ring_seq_size", .member = case_member<&Case::ring_seq_size>(),
   .flag = {.name = "ring-seq-size", .value = "N", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::parallelism,
            .help = "Deal chunks of N tokens to the ranks in turn",
            .by_default = "one chunk a rank, or single tokens when striped"},
   .count = {.most = kMaxLength}, .zero_is_off = true, .csv = CsvPlace::after_outcome,
   .label = "chunks of"},

  {.key = "ulysses_size", .member = case_member<&Case::ulysses_size>(),
   .flag = {.name = "ulysses-size", .value = "U,..", .commands = kRuns | kPlan,
            .group = Group::parallelism,
            .help = "For hybrid: run Ulysses within groups of U ranks, and a zigzag ring across "
                    "the groups",
            .by_default = "the largest size up to half the ranks that divides them and the heads"},
   .count = {.most = kMaxRanks}, .zero_is_off = true, .custom_parsing = true,
   .csv = CsvPlace::after_outcome, .label = "groups of"},

  {.key = "dim", .member = case_member<&Case::layer, &Layer::dim>(), .in_layer = true,
   .flag = {.name = "dim", .value = "N", .commands = kRuns, .group = Group::layer,
            .help = "The layer's hidden size",
            .by_default = "heads * head dim"},
   .count = {.most = kMaxLayerDim}, .zero_is_off = true, .csv = CsvPlace::after_outcome,
   .column = "layer_dim", .label = "layer of width"},

  {.key = "rotary", .member = case_member<&Case::layer, &Layer::rotary>(), .in_layer = true,
   .flag = {.name = "rotary", .commands = kRuns, .group = Group::layer,
            .help = "Give the layer a rotary embedding"},
   .csv = CsvPlace::after_outcome},

  {.key = "auto_shard_seq", .member = case_member<&Case::layer, &Layer::auto_shard_seq>(),
   .in_layer = true,
   .flag = {.name = "no-auto-shard-seq", .commands = kRuns, .group = Group::layer,
            .help = "Give each rank only its shard of the tokens, in place of the whole sequence"},
   .csv = CsvPlace::after_outcome, .label = "no auto-shard"},

  {.key = "ring_attn", .member = case_member<&Case::layer, &Layer::ring_attn>(), .in_layer = true,
   .flag = {.name = "no-ring-attn", .commands = kRuns, .group = Group::layer,
            .help = "Run the layer on one rank"},
   .csv = CsvPlace::after_outcome, .label = "no ring"},

  {.key = "seed", .member = case_member<&Case::seed>(),
   .flag = {.name = "seed", .value = "N", .commands = kRuns | kPlan | kCheckFiles,
            .scope = Flag::Scope::checking, .group = Group::inputs,
            .help = "Seeds the generated inputs, random lengths and the sample of rows",
            .by_default = "0"},
   .count = {.least = 0, .most = INT64_MAX}, .csv = CsvPlace::after_outcome},

  {.key = "dout_scale", .member = case_member<&Case::dout_scale>(),
   .flag = {.name = "dout-scale", .value = "X", .commands = kRuns, .group = Group::features,
            .help = "Multiply the generated output gradient by X. In training it is about 1e-6",
            .by_default = "1",
            .listed_before = "scale"},
   .real = {.least = 1e-12, .most = 1e4}},

  {.key = "impl", .member = case_member<&Case::impl>(),
   .flag = {.name = "impl", .value = "FILE,..", .commands = kRuns, .group = Group::function,
            .help = "Your PyTorch function (mine.py, mine.py:name) or a library (torch). With no "
                    "flag that describes a case, validate runs the conformance suite on it. The "
                    "libraries are {names}"},
   .zero_is_off = true, .custom_parsing = true, .custom_label = no_label},

  {.key = "groups", .member = case_member<&Case::groups>(),
   .flag = {.name = "groups", .value = "N", .commands = kRuns, .group = Group::function,
            .help = "Run N process groups of --ranks side by side, so that no group is the world",
            .by_default = "1"},
   .count = {.most = kMaxRanks}},

  {.key = "micro_batches", .member = case_member<&Case::micro_batches>(),
   .flag = {.name = "micro-batches", .value = "N", .commands = kRuns, .group = Group::function,
            .help = "Run N forward passes on different inputs before the backward pass",
            .by_default = "1"},
   .count = {.most = kMaxMicroBatches}, .label = "micro-batches"},

  {.key = "strided", .member = case_member<&Case::strided>(),
   .flag = {.name = "strided", .commands = kRuns, .group = Group::function,
            .help = "Give the function tensors that are not contiguous"}},

  {.key = "window_size", .member = case_member<&Case::edges, &MaskEdges::window_size>(),
   .flag = {.name = "window-size", .value = "L,R", .commands = kCaseCommands, .group = Group::mask,
            .help = "A query sees L keys before it and R after it, as in FlashAttention. -1 is "
                    "no bound, and a causal mask still applies",
            .by_default = "-1,-1"},
   .count = {.least = WindowSize::kNoBound, .most = kMaxLength},
   .custom_label = window_size_label},

  {.key = "causal_align", .member = case_member<&Case::edges, &MaskEdges::align>(),
   .flag = {.name = "causal-align", .value = "NAME,..", .commands = kCaseCommands,
            .group = Group::mask,
            .help = "With bottom-right the last query is at the last key, and with top-left the "
                    "first query is at the first key",
            .by_default = "bottom-right"}},

  {.key = "chunk", .member = case_member<&Case::edges, &MaskEdges::chunk>(),
   .flag = {.name = "chunk", .value = "N,..", .commands = kCaseCommands, .group = Group::mask,
            .help = "A query sees only its own run of N positions, as in Llama 4. A causal mask "
                    "still applies",
            .by_default = "none"},
   .count = {.most = kMaxLength}, .zero_is_off = true, .custom_label = chunk_label},

  {.key = "block_causal", .member = case_member<&Case::edges, &MaskEdges::block_causal>(),
   .flag = {.name = "block-causal", .value = "N,..", .commands = kCaseCommands,
            .group = Group::mask,
            .help = "A query sees every key up to the end of its own run of N positions",
            .by_default = "none"},
   .count = {.most = kMaxLength}, .zero_is_off = true, .custom_label = block_causal_label},

  {.key = "query_documents", .member = case_member<&Case::query_documents>(),
   .flag = {.name = "query-documents", .value = "N,..", .commands = kCaseCommands,
            .group = Group::mask,
            .help = "Only the last N tokens of each of --documents are queries, as in prefill on "
                    "a cached prefix",
            .listed_before = "window"},
   .custom_parsing = true},

  {.key = "latent", .member = case_member<&Case::latent>(),
   .flag = {.name = "latent", .commands = kCaseCommands, .group = Group::storage,
            .help = "V is the first --value-dim columns of K, as in DeepSeek's absorbed "
                    "attention. It has no backward pass",
            .listed_before = "layout"}},

  {.key = "kv_dtype", .member = kv_dtype_member(),
   .flag = {.name = "kv-dtype", .value = "NAME,..", .commands = kCaseCommands,
            .group = Group::storage,
            .help = "The dtype of K and V, which is --dtype or fp8. fp8 is e4m3 with a scale for "
                    "each head, and has no backward pass",
            .by_default = "--dtype",
            .listed_before = "layout"},
   .custom_label = kv_dtype_label},
});
// clang-format on

// It converts to any type, so it can stand for any member in an aggregate's initialiser.
struct AnyMember {
  template <class T>
  operator T() const {
    return T();
  }
};

// An aggregate has as many members as it takes initialisers.
template <class Aggregate, class... Given>
constexpr size_t member_count() {
  if constexpr (requires { Aggregate{Given{}..., AnyMember{}}; }) {
    return member_count<Aggregate, Given..., AnyMember>();
  } else {
    return sizeof...(Given);
  }
}

// Case::edges and Case::layer have no rows, since each of their members has one.
static_assert(kCaseFields.size() ==
                  member_count<Case>() - 2 + member_count<MaskEdges>() + member_count<Layer>(),
              "every member of Case, MaskEdges and Layer needs a row in kCaseFields");

// A case with nothing but defaults. This is the one place for those that follow from other fields.
// On the command line, a model, a file or a list of lengths may replace them (tool/cli/jobs.cpp).
Case dependent_defaults(const Case& c) {
  return {.query_len = c.seq_len,
          .heads = kDefaultHeads,
          .kv_heads = c.heads,
          .head_dim = kDefaultHeadDim,
          .value_dim = std::min(c.head_dim, kMaxValueDim),
          .kv_dtype = c.dtype,
          .scale = 1 / std::sqrt(c.head_dim)};
}

}  // namespace

std::span<const CaseField> case_fields() { return kCaseFields; }

const CaseField* find_case_field(std::string_view flag) {
  for (const CaseField& field : kCaseFields) {
    if (field.flag.name == flag) return &field;
  }
  return nullptr;
}

FieldValue default_value(const CaseField& field, const Case& c) {
  return field.member.get(dependent_defaults(c));
}

bool is_off(const CaseField& field, const Case& c) {
  const FieldKind kind = field.member.kind;
  const bool can_be_off =
      field.zero_is_off || kind == FieldKind::lengths || kind == FieldKind::pair;
  return can_be_off && field.member.get(c) == default_value(field, c);
}

std::string typed_value(FieldKind kind, const FieldValue& value) {
  switch (kind) {
    case FieldKind::boolean:
      break;
    case FieldKind::count:
      return std::to_string(std::get<int64_t>(value));
    case FieldKind::seed:
      return std::to_string(std::get<uint64_t>(value));
    case FieldKind::real:
      return text("{}", std::get<double>(value));
    case FieldKind::lengths:
      return unmistakable_list(join(std::get<std::vector<int64_t>>(value), ","));
    case FieldKind::pair:
      return join(std::get<std::vector<int64_t>>(value), ",");
    case FieldKind::choice:
    case FieldKind::word:
      return std::get<std::string>(value);
  }
  return "";
}

std::string changed_flags(const Case& c, unsigned commands,
                          std::initializer_list<std::string_view> already_given) {
  std::string flags;
  for (const CaseField& field : kCaseFields) {
    const Flag& flag = field.flag;
    if (!flag.is_taken_by(commands) || std::ranges::count(already_given, flag.name) > 0) continue;
    const FieldValue value = field.member.get(c);
    if (value == default_value(field, c)) continue;
    flags += text(" --{}", flag.name);
    if (!flag.is_switch()) flags += " " + typed_value(field.member.kind, value);
  }
  return flags;
}

void wire_members(Wire& wire, Case& c) {
  for (const CaseField& field : kCaseFields) {
    FieldValue value = field.member.get(c);
    wire.transfer(value);
    if (wire.is_reading()) field.member.set(c, value);
  }
}

}  // namespace ringbench
