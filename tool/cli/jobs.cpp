#include "tool/cli/jobs.hpp"

#include <numeric>

#include "tool/check/reading/file_mask.hpp"
#include "tool/cli/algorithm_options.hpp"
#include "tool/cli/checking_options.hpp"
#include "tool/cli/drawn_lengths.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/verify/faults/faults.hpp"
#include "tool/verify/faults/self_test.hpp"

namespace ringbench {
namespace {

// Replaces each case by one for each value of the flag's field.
template <class Value>
void multiply(std::vector<Case>& cases, std::string_view flag, const std::vector<Value>& values) {
  if (std::ssize(cases) * std::ssize(values) > kMaxCases) {
    refuse("the lists make more than the limit of {} cases", grouped(kMaxCases));
  }
  const CaseMember& member = find_case_field(flag)->member;
  std::vector<Case> product;
  for (const Case& c : cases) {
    for (const Value& value : values) member.set(product.emplace_back(c), value);
  }
  cases = std::move(product);
}

Case without_lists(Case c) {
  for (std::vector<int64_t>* list :
       {&c.lengths, &c.query_lengths, &c.documents, &c.query_documents})
    *list = std::vector<int64_t>();
  return c;
}

// A case of the self-test has no long lists, so these jobs are built at once.
std::vector<LazyJob> lazy_self_test_jobs(const std::vector<LazyJob>& bases) {
  const std::string excess = text(
      "--self-test plants {} faults in each of {}, which passes the limit of {} cases; give "
      "shorter lists",
      faults().size(), counted(std::ssize(bases), "case"), grouped(kMaxCases));
  if (std::ssize(bases) * std::ssize(faults()) > kMaxCases) refuse("{}", excess);
  std::vector<LazyJob> jobs;
  for (Job& job : self_test_jobs(build_jobs(bases)))
    jobs.emplace_back([job = std::move(job)] { return job; });
  if (std::ssize(jobs) > kMaxCases) refuse("{}", excess);  // The controls count too.
  return jobs;
}

// The values of a flag that sets a count. There are none if it is absent.
std::vector<int64_t> given_counts(const Options& options, std::string_view flag) {
  std::vector<int64_t> counts;
  for (const FieldValue& value : options.field_values(*find_case_field(flag))) {
    counts.push_back(std::get<int64_t>(value));
  }
  return counts;
}

// Each fault comes with a case that shows it, so few of the flags that describe a case apply.
void require_self_test_flags(const Options& options) {
  const std::vector<std::string_view> allowed = {"seq-len", "ranks", "head-dim", "dtype"};
  for (const Flag& flag : flags()) {
    if (!options.has(flag.name) || std::ranges::count(allowed, flag.name) > 0) continue;
    if (describes_case(flag) || flag.name == "inject") {
      refuse("--self-test chooses its own cases, so it does not go with --{}; it takes --{}",
             flag.name, join(allowed, ", --", " and --"));
    }
  }
}

void require_layer_for_its_options(const Options& options) {
  if (options.on("layer")) return;
  if (options.has("dim")) refuse("--dim is the layer's width; add --layer, or use --head-dim");
  for (const CaseField& field : case_fields()) {
    const Flag& flag = field.flag;
    if (!field.in_layer || !options.has(flag.name)) continue;
    if (flag.is_switch() && !options.on(flag.name)) continue;
    refuse("--{} is an option of the layer; add --layer", flag.name);
  }
}

}  // namespace

std::vector<LazyJob> lazy_jobs_of(std::span<const JobSet> sets, const Defaults& defaults) {
  std::vector<LazyJob> jobs;
  for (const JobSet& set : sets) {
    std::ranges::move(set.lazy_jobs(defaults), std::back_inserter(jobs));
    if (std::ssize(jobs) > kMaxCases)
      refuse("the suite makes more than the limit of {} cases", grouped(kMaxCases));
  }
  return jobs;
}

std::vector<Job> build_jobs(const std::vector<LazyJob>& lazy_jobs) {
  std::vector<Job> jobs;
  jobs.reserve(lazy_jobs.size());
  for (const LazyJob& build : lazy_jobs) jobs.push_back(build());
  return jobs;
}

std::vector<Job> JobSet::jobs(const Defaults& defaults) const {
  return build_jobs(lazy_jobs(defaults));
}

std::vector<LazyJob> JobSet::lazy_jobs(const Defaults& defaults) const {
  if (defaults.self_test) require_self_test_flags(options_);
  std::vector<Pattern> usual_patterns = first_if_single(defaults.patterns, defaults);
  if (file_) usual_patterns = {Pattern::file};
  const Checking shared_checking =
      checking_of(options_, usual_patterns, defaults.reference_seconds);

  // Two combinations can come to the same case, as the baseline does for every rank count. The
  // lists follow from the other fields, so they are not compared. A file may change the mask.
  std::vector<Case> distinct;
  std::vector<LazyJob> jobs;
  for (Case& c : with_model(plain_cases(defaults), defaults)) {
    settle_for_algorithm(c);
    const Case compared = options_.has("inputs") ? without_lists(with_lists(c)) : c;
    if (std::ranges::find(distinct, compared) != distinct.end()) continue;
    distinct.push_back(compared);
    const bool added = is_added_baseline(c);
    if (added && c.has_impl()) continue;  // A function need not run on a count that nobody gave.
    jobs.emplace_back([this, c, shared_checking, added] {
      return Job{.c = with_lists(c), .checking = shared_checking, .added = added};
    });
  }
  if (defaults.self_test) return lazy_self_test_jobs(jobs);
  return jobs;
}

std::vector<Case> JobSet::plain_cases(const Defaults& defaults) const {
  const Case shared = shared_fields();
  std::optional<int64_t> most_queries;
  if (!shared.query_lengths.empty()) most_queries = std::ranges::max(shared.query_lengths);
  if (!shared.query_documents.empty())
    most_queries = std::reduce(shared.query_documents.begin(), shared.query_documents.end());
  std::vector<Case> cases = every_combination(shared, defaults);
  for (Case& c : cases) set_dependent_fields(c, most_queries);
  return cases;
}

// Sets the fields that no list can vary, and the defaults of the choices that a list can.
Case JobSet::shared_fields() const {
  require_layer_for_its_options(options_);
  Case c;
  if (file_ && file_->paged()) c.page_size = file_->page_size();
  for (const CaseField& field : case_fields()) {
    if (field.custom_parsing || field.multiplies_cases()) continue;
    for (const FieldValue& value : options_.field_values(field)) field.member.set(c, value);
  }

  c.heads = sizes("heads", TensorId::q, &Shape::heads, {kDefaultHeads}).front();
  c.lengths = fixed_lengths(options_, "lengths", c.seed);
  c.query_lengths = fixed_lengths(options_, "query-lengths", c.seed);
  c.documents = fixed_lengths(options_, "documents", c.seed);
  c.query_documents = options_.lengths("query-documents");

  // A file whose tensors differ in dtype is refused only if --dtype does not settle the matter.
  if (file_ && !options_.has("dtype")) c.dtype = file_->dtype();
  if (file_) c.layout = file_->layout();
  if (file_ && file_->has_fp8_kv()) c.kv_dtype = DType::fp8;
  if (options_.has("lengths") || options_.has("query-lengths")) c.mask = Mask::padding_causal;
  if (options_.on("layer")) c.packing = Packing::qkvpacked;
  return c;
}

// From one case to the next, the field that is multiplied last changes fastest.
std::vector<Case> JobSet::every_combination(const Case& shared, const Defaults& defaults) const {
  std::vector<Case> cases = {without_lists(shared)};
  for (const CaseField& field : case_fields()) {
    if (field.custom_parsing || !field.multiplies_cases() || !options_.has(field.flag.name))
      continue;
    multiply(cases, field.flag.name, options_.field_values(field));
  }
  multiply(cases, "kv-heads", sizes("kv-heads", TensorId::k, &Shape::heads, {shared.heads}));
  multiply(cases, "head-dim", sizes("head-dim", TensorId::q, &Shape::dim, {defaults.head_dim}));
  multiply(cases, "batch", batch_sizes(shared));
  multiply(cases, "seq-len", seq_lens(shared, defaults));
  std::vector<std::string> names = impls_;
  std::ranges::move(algorithm_names(options_, shared, defaults), std::back_inserter(names));
  multiply(cases, "algorithm", names);
  for (Case& c : cases) {
    if (std::ranges::count(impls_, c.algorithm) > 0) c.impl = c.algorithm;
  }
  multiply(cases, "ranks", rank_counts(shared, defaults));
  if (options_.has("ulysses-size")) {
    multiply(cases, "ulysses-size", given_counts(options_, "ulysses-size"));
  }
  return cases;
}

// Sets the fields that depend on the values that the lists gave. `most_queries` is the largest of
// --query-lengths, if that lists them, or the sum of --query-documents.
void JobSet::set_dependent_fields(Case& c, std::optional<int64_t> most_queries) const {
  int64_t queries = c.seq_len;
  if (decodes(c)) queries = 1;
  queries = most_queries.value_or(queries);
  c.query_len = sizes("query-len", TensorId::q, &Shape::rows, {queries}).front();

  const int64_t value_dim = std::get<int64_t>(default_value(*find_case_field("value-dim"), c));
  if (file_ && !file_->value_dim()) {
    c.value_dim = options_.count("value-dim", kMaxValueDim).value_or(value_dim);
  } else {
    c.value_dim = sizes("value-dim", TensorId::v, &Shape::dim, {value_dim}).front();
  }
  if (file_) file_->require_kv_dtype(c.dtype_of_kv(), options_.has("kv-dtype"));
  if (!options_.has("scale"))
    c.scale = std::get<double>(default_value(*find_case_field("scale"), c));

  require_room_for_documents(options_, c.seq_len);
}

// These fields depend on the algorithm, and on heads that may be a model's.
void JobSet::settle_for_algorithm(Case& c) const {
  if (file_ && !c.latent) file_->require_values();
  if (options_.on("layer") && c.layer.dim == 0) c.layer.dim = c.heads * c.head_dim;
  if (is_baseline(c) || !c.layer.ring_attn) c.ranks = 1;
  if (is_baseline(c)) c.page_size = 0;
  if (c.has_impl()) {
    c.ulysses_size = 0;
    if (!file_) c.layout = Case{}.layout;  // The function's own file says how it takes its tensors.
  } else {
    settle_group_size(c);
  }
}

Case JobSet::with_lists(Case c) const {
  c.lengths = row_lengths(options_, "lengths", c.seed, c.batch, c.seq_len);
  c.query_lengths = row_lengths(options_, "query-lengths", c.seed, c.batch, c.query_len);
  if (c.lengths.empty() && !c.query_lengths.empty() && is_padded(c.mask)) {
    c.lengths.assign(c.batch, c.seq_len);
  }
  c.documents = document_lengths(options_, c.seed, c.seq_len);
  c.query_documents = options_.lengths("query-documents");
  if (options_.has("inputs")) return with_mask_of_file(*file_, std::move(c));
  return c;
}

// The values of a flag that gives the size of one axis of a tensor. If the inputs come from a file,
// its tensor decides, and the flag may only agree.
JobSet::Counts JobSet::sizes(std::string_view flag, TensorId tensor, int64_t Shape::* axis,
                             Counts otherwise) const {
  Counts given = given_counts(options_, flag);
  if (!file_) {
    if (given.empty()) return otherwise;
    return given;
  }
  const int64_t found = file_->shape(tensor).*axis;
  if (!given.empty() && given != Counts{found}) {
    refuse("--{} is {}, but {} in --inputs has {}; leave the flag out", flag, join(given, ","),
           name_of(tensor), found);
  }
  return {found};
}

JobSet::Counts JobSet::batch_sizes(const Case& shared) const {
  const int64_t listed = std::max(std::ssize(shared.lengths), std::ssize(shared.query_lengths));
  return sizes("batch", TensorId::q, &Shape::batch, {std::max<int64_t>(listed, 1)});
}

JobSet::Counts JobSet::seq_lens(const Case& shared, const Defaults& defaults) const {
  Counts implied =
      first_if_single(impls_.empty() ? defaults.seq_lens : defaults.impl_seq_lens, defaults);
  if (!shared.lengths.empty()) implied = {std::ranges::max(shared.lengths)};
  if (!shared.documents.empty()) {
    implied = {std::accumulate(shared.documents.begin(), shared.documents.end(), int64_t{0})};
  }
  if (!file_ || !file_->paged()) return sizes("seq-len", TensorId::k, &Shape::rows, implied);

  // A paged file does not decide the length, since pages have room for more tokens than they hold.
  const int64_t room = file_->shape(TensorId::k).rows;
  if (shared.lengths.empty()) implied = {room};
  Counts lens = given_counts(options_, "seq-len");
  if (lens.empty()) lens = implied;
  if (std::ranges::max(lens) > room) {
    refuse("block_tables in --inputs has room for {} tokens a sequence, not {}", room,
           std::ranges::max(lens));
  }
  return lens;
}

JobSet::Counts JobSet::rank_counts(const Case& shared, const Defaults& defaults) const {
  Counts counts = given_counts(options_, "ranks");
  if (counts.empty()) {
    int64_t most = kMaxRanks;
    if (!impls_.empty()) most = std::max<int64_t>(defaults.most_impl_processes / shared.groups, 1);
    for (const int64_t count : first_if_single(defaults.ranks, defaults))
      add_once(counts, std::min(count, most));
  }
  if (defaults.with_one_rank && counts.size() > 1 && std::ranges::count(counts, 1) == 0 &&
      !options_.has("inject")) {
    counts.insert(counts.begin(), 1);
  }
  return counts;
}

// `naive` comes with a sweep's algorithms, and the count 1 with a list of rank counts.
bool JobSet::is_added_baseline(const Case& c) const {
  if (is_baseline(c)) {
    const std::vector<std::string> named = split(options_.word("algorithm").value_or(""), ',');
    return std::ranges::count(named, c.algorithm, canonical) == 0;
  }
  const Counts asked = given_counts(options_, "ranks");
  return c.layer.ring_attn && !asked.empty() && std::ranges::count(asked, c.ranks) == 0;
}

}  // namespace ringbench
