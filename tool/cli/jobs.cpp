#include "tool/cli/jobs.hpp"

#include <cmath>
#include <numeric>

#include "kernels/attention.hpp"
#include "tool/cli/drawn_lengths.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/verify/faults/faults.hpp"
#include "tool/verify/faults/self_test.hpp"

namespace ringbench {
namespace {

using Counts = std::vector<int64_t>;

// Each case becomes one for each value.
template <class Member, class Value>
void multiply(std::vector<Case>& cases, Member Case::* member, const std::vector<Value>& values) {
  if (std::ssize(cases) * std::ssize(values) > kMaxCases) {
    refuse("the lists make more than the limit of {} cases", grouped(kMaxCases));
  }
  std::vector<Case> product;
  for (const Case& c : cases) {
    for (const Value& value : values) product.emplace_back(c).*member = static_cast<Member>(value);
  }
  cases = std::move(product);
}

template <class T>
std::vector<T> shrunk(std::vector<T> list, const Defaults& defaults) {
  if (defaults.single) list.resize(1);
  return list;
}

std::vector<Pattern> parse_patterns(const std::string& list) {
  using enum Pattern;
  std::vector<Pattern> patterns;
  for (const std::string& word : split(list, ',')) {
    const size_t before = patterns.size();
    for (const Pattern pattern : {random, peaked, needle, uniform}) {
      if (canonical(word) == "all" || canonical(word) == name_of(pattern))
        patterns.push_back(pattern);
    }
    if (patterns.size() == before)
      refuse_name("pattern", word, {"random", "peaked", "needle", "uniform", "all"});
  }
  return patterns;
}

std::string parse_fault(const std::string& word) {
  std::vector<std::string> known;
  for (const Fault& fault : faults()) known.emplace_back(fault.name);
  if (std::ranges::count(known, canonical(word)) == 0) refuse_name("inject", word, known);
  return canonical(word);
}

// Each fault has its own case, so most of the flags that describe one have nothing to say.
void vet_self_test(const Options& options) {
  const std::vector<std::string_view> free = {"seq-len", "ranks", "head-dim", "dtype"};
  for (const Flag& flag : flags()) {
    const bool chosen = (flag.group < Flag::kCheck && std::ranges::count(free, flag.name) == 0) ||
                        flag.name == "inject" || flag.name == "inputs" ||
                        flag.name.starts_with("save");
    if (chosen && options.has(flag.name)) {
      refuse("--self-test chooses its own cases, so it does not go with --{}; it takes --{}",
             flag.name, join(free, ", --", " and --"));
    }
  }
}

}  // namespace

JobSet::JobSet(Options options, InputFile file)
    : options_(std::move(options)), config_(model_for_run(options_)), file_(std::move(file)) {
  require_model_in_file();
}

JobSet::JobSet(Options options) : options_(std::move(options)), config_(model_for_run(options_)) {
  const auto path = options_.word("inputs");
  if (!path) return;
  for (const std::string_view flag : {"pattern", "input-std", "layer"}) {
    if (options_.has(flag)) refuse("--inputs gives q, k and v, so it does not go with --{}", flag);
  }
  file_.emplace(*path, options_.name<Layout>("layout"));
  require_model_in_file();
}

void JobSet::require_model_in_file() const {
  if (!config_) return;
  const auto shape_text = [](int64_t heads, int64_t kv_heads, int64_t head_dim, int64_t value_dim) {
    return text("{}:{} heads with dims {} and {}", heads, kv_heads, head_dim, value_dim);
  };
  const Model& m = config_->model;
  const std::string wanted = shape_text(m.heads, m.kv_heads, m.head_dim, m.value_dim);
  const std::string found =
      shape_text(file_->shape(TensorId::q).heads, file_->shape(TensorId::k).heads,
                 file_->shape(TensorId::q).dim, file_->shape(TensorId::v).dim);
  if (found != wanted)
    refuse("--model has {}, but the tensors have {}; leave the flag out", wanted, found);
}

std::vector<std::string> JobSet::model_notes() const {
  if (!config_) return {};
  std::vector<std::string> notes = config_->head_notes;
  if (const Model& m = config_->model; m.window > 0 && !options_.has("window")) {
    notes.push_back(text("--model gives only the heads; for its {}, add --window {}",
                         counted(m.sliding_layers, "sliding layer"), m.window));
  }
  return notes;
}

// A flag's values. A file decides them, and the flag may then only agree.
Counts JobSet::extent(std::string_view flag, int64_t most, TensorId tensor, int64_t Shape::* member,
                      Counts otherwise) const {
  const bool takes_list = find_flag(flag)->value.ends_with(",..");
  std::optional<Counts> given;
  if (options_.has(flag))
    given = takes_list ? *options_.counts(flag, most) : Counts{*options_.count(flag, most)};
  if (!file_) return given.value_or(std::move(otherwise));
  const Counts found = {file_->shape(tensor).*member};
  if (given && given != found) {
    refuse("--{} is {}, but {} in --inputs has {}; leave the flag out", flag, join(*given, ","),
           name_of(tensor), found[0]);
  }
  return found;
}

Layer JobSet::layer() const {
  if (options_.on("layer")) {
    return {options_.count("dim", kMaxLayerDim).value_or(0), options_.on("rotary"),
            !options_.on("no-auto-shard-seq"), !options_.on("no-ring-attn")};
  }
  if (options_.has("dim")) refuse("--dim is the layer's width; add --layer, or use --head-dim");
  for (const std::string_view flag : {"rotary", "no-auto-shard-seq", "no-ring-attn"}) {
    if (options_.on(flag)) refuse("--{} is an option of the layer; add --layer", flag);
  }
  return {};
}

Case JobSet::fixed_part() const {
  Case c;
  c.seed = options_.count("seed", INT64_MAX, 0).value_or(0);
  c.heads =
      extent("heads", kMaxHeads, TensorId::q, &Shape::heads, {config_ ? config_->model.heads : 8})
          .front();
  c.ring_seq_size = options_.count("ring-seq-size", kMaxLength).value_or(0);
  c.window = options_.count("window", kMaxLength).value_or(0);
  c.softcap = options_.real("softcap", 1e-3, 1e4).value_or(0);
  c.dropout = options_.real("dropout", 0, 0.999).value_or(0);
  c.alibi = options_.on("alibi");
  c.sinks = options_.on("sinks");
  c.backward = options_.on("backward");
  c.page_size = options_.count("page-size", kMaxPageSize)
                    .value_or(file_ && file_->paged() ? file_->page_size() : 0);
  c.layer = layer();
  c.lengths = fixed_lengths(options_, "lengths", c.seed);
  c.query_lengths = fixed_lengths(options_, "query-lengths", c.seed);
  c.documents = fixed_lengths(options_, "documents", c.seed);
  return c;
}

Counts JobSet::seq_lens(const Case& c, const Defaults& defaults) const {
  Counts implied = shrunk(defaults.seq_lens, defaults);
  if (!c.lengths.empty()) implied = {std::ranges::max(c.lengths)};
  if (!c.documents.empty())
    implied = {std::accumulate(c.documents.begin(), c.documents.end(), int64_t{0})};
  if (!file_ || !file_->paged())
    return extent("seq-len", kMaxLength, TensorId::k, &Shape::rows, implied);

  // Pages have room for more tokens than they hold.
  const int64_t room = file_->shape(TensorId::k).rows;
  const Counts lens =
      options_.counts("seq-len", kMaxLength).value_or(c.lengths.empty() ? Counts{room} : implied);
  if (std::ranges::max(lens) > room) {
    refuse("block_tables in --inputs has room for {} tokens a sequence, not {}", room,
           std::ranges::max(lens));
  }
  return lens;
}

std::vector<std::string> JobSet::algorithm_names(const Defaults& defaults) const {
  using enum Algorithm::Kind;
  const bool forward_only = !options_.on("backward") && !options_.on("layer");
  std::vector<std::string> usual;
  std::vector<std::string> known;
  for (const Algorithm& algorithm : algorithms()) {
    known.emplace_back(algorithm.name);
    if (!algorithm.by_default) continue;
    if (algorithm.kind == prefill ||
        (forward_only && (algorithm.kind == decode || defaults.baseline))) {
      usual.emplace_back(algorithm.name);
    }
  }
  if (defaults.self_test) return {usual.front()};
  if (!options_.has("algorithm")) return shrunk(usual, defaults);

  std::vector<std::string> names;
  for (const std::string& word : split(*options_.word("algorithm"), ',')) {
    const size_t before = names.size();
    for (const Algorithm& algorithm : algorithms()) {
      const bool in_all =
          canonical(word) == "all" && (algorithm.kind != baseline || defaults.baseline);
      if (in_all || canonical(word) == algorithm.name) names.emplace_back(algorithm.name);
    }
    if (names.size() == before) refuse_name("algorithm", word, known);
  }
  return names;
}

// What depends on the values that the lists gave.
void JobSet::complete(Case& c) const {
  int64_t queries = decodes(c) ? 1 : c.seq_len;
  if (!c.query_lengths.empty()) queries = std::ranges::max(c.query_lengths);
  c.query_len = extent("query-len", kMaxLength, TensorId::q, &Shape::rows, {queries}).front();
  const bool own_value_dim = config_ && config_->model.value_dim != config_->model.head_dim;
  c.value_dim = extent("value-dim", kMaxHeadDim, TensorId::v, &Shape::dim,
                       {own_value_dim ? config_->model.value_dim : c.head_dim})
                    .front();
  c.scale = options_.real("scale", -1e4, 1e4).value_or(1 / std::sqrt(c.head_dim));
  c.lengths = row_lengths(options_, "lengths", c.seed, c.batch, c.seq_len);
  c.query_lengths = row_lengths(options_, "query-lengths", c.seed, c.batch, c.query_len);
  if (c.lengths.empty() && !c.query_lengths.empty() && is_padded(c.mask))
    c.lengths.assign(c.batch, c.seq_len);
  c.documents = document_lengths(options_, c.seed, c.seq_len);
  if (options_.on("layer") && !c.layer) c.layer.dim = c.heads * c.head_dim;
  if (is_baseline(c) || !c.layer.ring_attn) c.ranks = 1;
  if (is_baseline(c)) c.page_size = 0;
  settle_group_size(c);
}

Checking JobSet::checking(const Defaults& defaults) const {
  Checking checking{.patterns = shrunk(defaults.patterns, defaults),
                    .input_std = options_.real("input-std", 1e-4, 100).value_or(1),
                    .inputs = options_.word("inputs").value_or(""),
                    .atol = options_.real("atol", 0, 1e30),
                    .rtol = options_.real("rtol", 0, 1e30),
                    .verdict = options_.name<Verdict>("verdict").value_or(Verdict::strict),
                    .reference_seconds = defaults.reference_seconds};
  if (const auto fault = options_.word("inject")) checking.fault = parse_fault(*fault);
  if (options_.on("layer")) checking.patterns = {Pattern::random};
  if (file_) checking.patterns = {Pattern::file};
  if (const auto list = options_.word("pattern")) {
    checking.patterns.clear();
    for (const Pattern pattern : parse_patterns(*list)) add_once(checking.patterns, pattern);
  }
  if (options_.on("layer") && checking.patterns != std::vector{Pattern::random}) {
    refuse("--layer makes its own q and k, so its only --pattern is random");
  }
  return checking;
}

Counts JobSet::rank_counts(const Defaults& defaults) const {
  Counts counts = options_.counts("ranks", kMaxRanks).value_or(shrunk(defaults.ranks, defaults));
  if (defaults.with_one_rank && counts.size() > 1 && std::ranges::count(counts, 1) == 0 &&
      !options_.has("inject")) {
    counts.insert(counts.begin(), 1);
  }
  return counts;
}

std::vector<Case> JobSet::cases(const Defaults& defaults) const {
  const Case fixed = fixed_part();
  const bool padded = options_.has("lengths") || options_.has("query-lengths");
  const int64_t rows =
      std::max({std::ssize(fixed.lengths), std::ssize(fixed.query_lengths), ptrdiff_t{1}});
  const DType dtype = file_ && !options_.has("dtype") ? file_->dtype() : DType::bf16;
  const bool shares_keys = config_ && config_->model.kv_heads != config_->model.heads;

  std::vector<Case> cases = {fixed};
  multiply(cases, &Case::dtype, options_.names("dtype", dtype));
  multiply(cases, &Case::mask,
           options_.names("mask", padded ? Mask::padding_causal : Mask::causal));
  multiply(cases, &Case::layout, options_.names("layout", file_ ? file_->layout() : Layout::bshd));
  multiply(
      cases, &Case::packing,
      options_.names("packing", options_.on("layer") ? Packing::qkvpacked : Packing::separate));
  multiply(cases, &Case::kv_heads,
           extent("kv-heads", kMaxHeads, TensorId::k, &Shape::heads,
                  {shares_keys ? config_->model.kv_heads : fixed.heads}));
  multiply(cases, &Case::head_dim,
           extent("head-dim", kMaxHeadDim, TensorId::q, &Shape::dim,
                  {config_ ? config_->model.head_dim : defaults.head_dim}));
  multiply(cases, &Case::batch, extent("batch", kMaxBatch, TensorId::q, &Shape::batch, {rows}));
  multiply(cases, &Case::seq_len, seq_lens(fixed, defaults));
  multiply(cases, &Case::algorithm, algorithm_names(defaults));
  multiply(cases, &Case::ranks, rank_counts(defaults));
  multiply(cases, &Case::ulysses_size,
           options_.counts("ulysses-size", kMaxRanks).value_or(Counts{0}));

  std::vector<Case> distinct;
  for (Case& c : cases) {
    complete(c);
    add_once(distinct, c);
  }
  return distinct;
}

std::vector<Job> JobSet::jobs(const Defaults& defaults) const {
  if (defaults.self_test) vet_self_test(options_);
  const Checking shared = checking(defaults);
  std::vector<Job> jobs;
  for (Case& c : cases(defaults)) jobs.push_back({std::move(c), shared});
  return defaults.self_test ? self_test_jobs(jobs) : jobs;
}

std::vector<std::string> JobSet::require_usable_inputs(const std::vector<Job>& jobs) const {
  std::vector<std::string> notes = model_notes();
  if (!file_) return notes;
  std::vector<std::pair<DType, Counts>> scanned;  // the only things in which the jobs' needs differ
  for (const Job& job : jobs) {
    const Case& c = job.c;
    const size_t before = scanned.size();
    if (!why_invalid(c))
      add_once(scanned, {c.dtype, c.lengths.empty() ? Counts{c.seq_len} : c.lengths});
    if (scanned.size() == before) continue;
    file_->require_usable(c);
    if (const auto unused = file_->unused(c); !unused.empty()) {
      add_once(notes, text("not used from --inputs: {}", quote(join(unused))));
    }
    if (const double seconds = full_reference_seconds(c);
        c.backward && file_->has(TensorId::dout) && seconds > 10) {
      add_once(notes,
               text("where the file's dout is dense, checking dK and dV needs every query: up to "
                    "{} on one core",
                    duration_text(seconds)));
    }
  }
  return notes;
}

}  // namespace ringbench
