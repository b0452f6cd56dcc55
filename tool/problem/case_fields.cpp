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
            .group = Group::shape, .common = true,
            .help = "ring, striped, tree (the default three), zigzag, allgather, ulysses, "
                    "hybrid, ring-decode, dcp, naive (sweep adds it), all, or none with --impl"},
   .custom_parsing = true, .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "ranks", .member = case_member<&Case::ranks>(),
   .flag = {.name = "ranks", .alias = "world-size", .value = "N,..",
            .commands = kRuns | kPlan | kCheckFiles | kDoctor, .group = Group::shape,
            .common = true,
            .help = "Processes, one for each GPU"},
   .count = {.most = kMaxRanks, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "seq_len", .member = case_member<&Case::seq_len>(),
   .flag = {.name = "seq-len", .value = "N,..", .commands = kRuns | kPlan, .group = Group::shape,
            .common = true,
            .help = "Keys in the whole sequence, never per rank"},
   .count = {.most = kMaxLength, .most_in_results = kMostTokensInResults}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "query_len", .member = case_member<&Case::query_len>(),
   .flag = {.name = "query-len", .value = "N", .commands = kRuns | kPlan, .group = Group::shape,
            .help = "Queries, which are the last positions (default: --seq-len; 1 for tree)"},
   .count = {.most = kMaxLength, .most_in_results = kMostTokensInResults}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = queries_label},

  {.key = "batch", .member = case_member<&Case::batch>(),
   .flag = {.name = "batch", .alias = "batch-size", .value = "N,..",
            .commands = kRuns | kPlan | kAdvise, .group = Group::shape,
            .help = "Batch rows (default: 1, or one for each of --lengths)"},
   .count = {.most = kMaxBatch, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = batch_label},

  {.key = "heads", .member = case_member<&Case::heads>(),
   .flag = {.name = "heads", .value = "N", .commands = kRuns | kPlan | kAdvise,
            .group = Group::shape, .common = true,
            .help = "Query heads (default: 8)"},
   .count = {.most = kMaxHeads, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = heads_label},

  {.key = "kv_heads", .member = case_member<&Case::kv_heads>(),
   .flag = {.name = "kv-heads", .value = "N,..", .commands = kRuns | kPlan | kAdvise,
            .group = Group::shape, .common = true,
            .help = "Key and value heads (default: --heads)"},
   .count = {.most = kMaxHeads, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "head_dim", .member = case_member<&Case::head_dim>(),
   .flag = {.name = "head-dim", .alias = "dim-head", .value = "N,..",
            .commands = kRuns | kPlan | kAdvise, .group = Group::shape, .common = true,
            .help = "From 1 to 576 (default: 128)"},
   .count = {.most = kMaxHeadDim, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = dims_label},

  {.key = "value_dim", .member = case_member<&Case::value_dim>(),
   .flag = {.name = "value-dim", .value = "N", .commands = kRuns | kPlan | kAdvise,
            .group = Group::shape,
            .help = "From 1 to 512 (default: --head-dim, up to that limit)"},
   .count = {.most = kMaxValueDim, .most_in_results = INT32_MAX}, .custom_parsing = true,
   .csv = CsvPlace::start, .custom_label = no_label},

  {.key = "dtype", .member = dtype_member(),
   .flag = {.name = "dtype", .value = "NAME,..", .commands = kCaseCommands,
            .group = Group::shape, .common = true,
            .help = "bf16 (default), fp16, or on the CPU fp32"},
   .csv = CsvPlace::start, .custom_label = dtype_label},

  {.key = "mask", .member = case_member<&Case::mask>(),
   .flag = {.name = "mask", .value = "NAME,..", .commands = kCaseCommands,
            .group = Group::mask, .common = true,
            .help = "none, causal (default), padding or padding-causal"},
   .csv = CsvPlace::start, .custom_label = mask_label},

  {.key = "lengths", .member = case_member<&Case::lengths>(),
   .flag = {.name = "lengths", .value = "N,..", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::mask,
            .help = "Real tokens in each batch row, the rest being padding; or random"},
   .custom_parsing = true, .csv = CsvPlace::after_outcome},

  {.key = "query_lengths", .member = case_member<&Case::query_lengths>(),
   .flag = {.name = "query-lengths", .value = "N,..", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::mask,
            .help = "The same for the queries of cross attention"},
   .custom_parsing = true, .csv = CsvPlace::after_outcome},

  {.key = "documents", .member = case_member<&Case::documents>(),
   .flag = {.name = "documents", .value = "N,..", .commands = kCaseCommands,
            .group = Group::mask,
            .help = "Sequences packed end to end; 4x128 repeats, random:N cuts --seq-len into N, "
                    "and random:N:MAX draws N of up to MAX tokens"},
   .custom_parsing = true, .csv = CsvPlace::after_outcome},

  {.key = "window", .member = case_member<&Case::edges, &MaskEdges::window>(),
   .flag = {.name = "window", .value = "W", .commands = kCaseCommands,
            .group = Group::mask,
            .help = "A query sees keys less than W positions away"},
   .count = {.most = kMaxLength}, .zero_is_off = true, .csv = CsvPlace::after_outcome,
   .custom_label = window_label},

  {.key = "scale", .member = case_member<&Case::scale>(),
   .flag = {.name = "scale", .value = "X", .commands = kRuns | kCheckFiles,
            .group = Group::features,
            .help = "Multiplies q.k (default: 1/sqrt(head dim))"},
   .real = {.least = -1e4, .most = 1e4}, .csv = CsvPlace::after_outcome},

  {.key = "softcap", .member = case_member<&Case::softcap>(),
   .flag = {.name = "softcap", .value = "C", .commands = kRuns | kCheckFiles,
            .group = Group::features,
            .help = "Scores become C * tanh(score / C)"},
   .real = {.least = 1e-3, .most = 1e4}, .zero_is_off = true, .csv = CsvPlace::after_outcome},

  {.key = "alibi", .member = case_member<&Case::alibi>(),
   .flag = {.name = "alibi", .commands = kRuns | kCheckFiles, .group = Group::features,
            .help = "Add -slope * distance to the scores"},
   .csv = CsvPlace::after_outcome},

  {.key = "sinks", .member = case_member<&Case::sinks>(),
   .flag = {.name = "sinks", .commands = kRuns | kCheckFiles, .group = Group::features,
            .help = "One more logit a head in the softmax's denominator"},
   .csv = CsvPlace::after_outcome},

  {.key = "dropout", .member = case_member<&Case::dropout>(),
   .flag = {.name = "dropout", .value = "P", .commands = kRuns | kCheckFiles,
            .group = Group::features,
            .help = "Drop probabilities, by global position"},
   .real = {.least = 0, .most = 0.999}, .csv = CsvPlace::after_outcome},

  {.key = "backward", .member = case_member<&Case::backward>(),
   .flag = {.name = "backward", .commands = kRuns | kPlan, .group = Group::features,
            .common = true,
            .help = "Also compute dQ, dK and dV",
            .listed_before = "scale"},
   .csv = CsvPlace::start},

  {.key = "layout", .member = case_member<&Case::layout>(),
   .flag = {.name = "layout", .value = "NAME,..", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::features,
            .help = "Memory order: bshd (default), bhsd or sbhd"},
   .csv = CsvPlace::after_outcome},

  {.key = "packing", .member = case_member<&Case::packing>(),
   .flag = {.name = "packing", .value = "NAME,..", .commands = kRuns | kPlan,
            .group = Group::features,
            .help = "separate (default), kvpacked or qkvpacked"},
   .csv = CsvPlace::after_outcome, .custom_label = packing_label},

  {.key = "page_size", .member = case_member<&Case::page_size>(),
   .flag = {.name = "page-size", .value = "N", .commands = kRuns | kPlan, .group = Group::features,
            .help = "Also write K and V to a paged cache (prefill), or read them from one (tree)"},
   .count = {.most = kMaxPageSize}, .zero_is_off = true, .csv = CsvPlace::after_outcome,
   .label = "pages of"},

  {.key = "ring_seq_size", .member = case_member<&Case::ring_seq_size>(),
   .flag = {.name = "ring-seq-size", .value = "N", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::shape,
            .help = "Deal chunks of N tokens to the ranks in turn (default: one chunk a rank; 1 "
                    "for striped)"},
   .count = {.most = kMaxLength}, .zero_is_off = true, .csv = CsvPlace::after_outcome,
   .label = "chunks of"},

  {.key = "ulysses_size", .member = case_member<&Case::ulysses_size>(),
   .flag = {.name = "ulysses-size", .value = "U,..", .commands = kRuns | kPlan,
            .group = Group::shape,
            .help = "For hybrid: Ulysses within groups of U ranks, and a zigzag ring across them"},
   .count = {.most = kMaxRanks}, .zero_is_off = true, .custom_parsing = true,
   .csv = CsvPlace::after_outcome, .label = "groups of"},

  {.key = "dim", .member = case_member<&Case::layer, &Layer::dim>(), .in_layer = true,
   .flag = {.name = "dim", .value = "N", .commands = kRuns, .group = Group::features,
            .help = "The layer's token width (default: heads * head dim)"},
   .count = {.most = kMaxLayerDim}, .zero_is_off = true, .csv = CsvPlace::after_outcome,
   .column = "layer_dim", .label = "layer of width"},

  {.key = "rotary", .member = case_member<&Case::layer, &Layer::rotary>(), .in_layer = true,
   .flag = {.name = "rotary", .commands = kRuns, .group = Group::features,
            .help = "Give the layer rotary embedding"},
   .csv = CsvPlace::after_outcome},

  {.key = "auto_shard_seq", .member = case_member<&Case::layer, &Layer::auto_shard_seq>(),
   .in_layer = true,
   .flag = {.name = "no-auto-shard-seq", .commands = kRuns, .group = Group::features,
            .help = "Give each rank only its shard of the tokens"},
   .csv = CsvPlace::after_outcome, .label = "no auto-shard"},

  {.key = "ring_attn", .member = case_member<&Case::layer, &Layer::ring_attn>(), .in_layer = true,
   .flag = {.name = "no-ring-attn", .commands = kRuns, .group = Group::features,
            .help = "Run the layer on one rank"},
   .csv = CsvPlace::after_outcome, .label = "no ring"},

  {.key = "seed", .member = case_member<&Case::seed>(),
   .flag = {.name = "seed", .value = "N", .commands = kRuns | kPlan | kCheckFiles,
            .group = Group::checking,
            .help = "For generated inputs and random lengths (default: 0)"},
   .count = {.least = 0, .most = INT64_MAX}, .csv = CsvPlace::after_outcome},

  {.key = "dout_scale", .member = case_member<&Case::dout_scale>(),
   .flag = {.name = "dout-scale", .value = "X", .commands = kRuns, .group = Group::features,
            .help = "Multiplies dout, which is about 1e-6 in training (default: 1)"},
   .real = {.least = 1e-12, .most = 1e4}},

  {.key = "impl", .member = case_member<&Case::impl>(),
   .flag = {.name = "impl", .value = "FILE,..", .commands = kRuns, .group = Group::shape,
            .common = true,
            .help = "Your PyTorch function (mine.py, mine.py:function), or a library (torch)",
            .listed_before = "ranks"},
   .zero_is_off = true, .custom_parsing = true, .custom_label = no_label},

  {.key = "groups", .member = case_member<&Case::groups>(),
   .flag = {.name = "groups", .value = "N", .commands = kRuns, .group = Group::features,
            .help = "For --impl: N groups of --ranks run side by side, so none is the world"},
   .count = {.most = kMaxRanks}},

  {.key = "micro_batches", .member = case_member<&Case::micro_batches>(),
   .flag = {.name = "micro-batches", .value = "N", .commands = kRuns, .group = Group::features,
            .help = "For --impl: N forward passes on different inputs, and then one backward pass"},
   .count = {.most = kMaxMicroBatches}, .label = "micro-batches"},

  {.key = "strided", .member = case_member<&Case::strided>(),
   .flag = {.name = "strided", .commands = kRuns, .group = Group::features,
            .help = "For --impl: give it views that are not contiguous"}},

  {.key = "window_size", .member = case_member<&Case::edges, &MaskEdges::window_size>(),
   .flag = {.name = "window-size", .value = "L,R", .commands = kCaseCommands, .group = Group::mask,
            .help = "A query sees L keys before it and R after, as in FlashAttention; -1 is no "
                    "bound"},
   .count = {.least = WindowSize::kNoBound, .most = kMaxLength},
   .custom_label = window_size_label},

  {.key = "causal_align", .member = case_member<&Case::edges, &MaskEdges::align>(),
   .flag = {.name = "causal-align", .value = "NAME,..", .commands = kCaseCommands,
            .group = Group::mask,
            .help = "The queries are the last positions (bottom-right, the default) or the first "
                    "(top-left)"}},

  {.key = "chunk", .member = case_member<&Case::edges, &MaskEdges::chunk>(),
   .flag = {.name = "chunk", .value = "N,..", .commands = kCaseCommands, .group = Group::mask,
            .help = "A query sees only its own run of N positions, as in Llama 4"},
   .count = {.most = kMaxLength}, .zero_is_off = true, .custom_label = chunk_label},

  {.key = "block_causal", .member = case_member<&Case::edges, &MaskEdges::block_causal>(),
   .flag = {.name = "block-causal", .value = "N,..", .commands = kCaseCommands,
            .group = Group::mask,
            .help = "A query sees every key up to the end of its own run of N positions"},
   .count = {.most = kMaxLength}, .zero_is_off = true, .custom_label = block_causal_label},

  {.key = "query_documents", .member = case_member<&Case::query_documents>(),
   .flag = {.name = "query-documents", .value = "N,..", .commands = kCaseCommands,
            .group = Group::mask,
            .help = "The queries of each of --documents are its last N tokens",
            .listed_before = "window"},
   .custom_parsing = true},

  {.key = "latent", .member = case_member<&Case::latent>(),
   .flag = {.name = "latent", .commands = kCaseCommands, .group = Group::shape,
            .help = "V is the first --value-dim columns of K, as in DeepSeek's absorbed attention",
            .listed_before = "dtype"}},

  {.key = "kv_dtype", .member = kv_dtype_member(),
   .flag = {.name = "kv-dtype", .value = "NAME,..", .commands = kCaseCommands,
            .group = Group::shape,
            .help = "fp8 stores K and V as e4m3 with scales (default: --dtype)"},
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
