// The part of JobSet that opens and checks the files that --inputs and --model name.
#include "tool/cli/capture_options.hpp"
#include "tool/cli/checking_options.hpp"
#include "tool/cli/impl_names.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/verify/sample.hpp"

namespace ringbench {

JobSet::JobSet(Options options, InputFile file)
    : options_(std::move(options)),
      impls_(impl_names(options_)),
      config_(model_for_run(options_)),
      file_(std::move(file)) {
  require_model_in_file();
}

JobSet::JobSet(Options options)
    : options_(std::move(options)), impls_(impl_names(options_)), config_(model_for_run(options_)) {
  if (!options_.has("inputs")) {
    if (options_.has("ignore")) refuse("--ignore leaves out tensors of --inputs; add that flag");
    return;
  }
  for (const std::string_view flag : {"pattern", "input-std", "layer"}) {
    if (options_.has(flag)) refuse("--inputs gives q, k and v, so it does not go with --{}", flag);
  }
  CaptureOptions with_capture = options_to_run(options_);
  options_ = std::move(with_capture.options);
  capture_notes_ = std::move(with_capture.notes);
  file_.emplace(*options_.word("inputs"), ignored_names(options_), options_.name<Layout>("layout"));
  if (options_.has("dout-scale") && file_->has(TensorId::dout)) {
    refuse(
        "--dout-scale multiplies a generated dout, but --inputs has one; add --ignore dout, or "
        "leave the flag out");
  }
  require_model_in_file();
}

void JobSet::require_model_in_file() const {
  if (!config_) return;
  const auto describe = [](const Model& m) {
    return text("{}:{} heads with dims {} and {}", m.heads, m.kv_heads, m.head_dim, m.value_dim);
  };
  const std::string wanted = describe(config_->model);
  const std::string found = describe({.heads = file_->shape(TensorId::q).heads,
                                      .kv_heads = file_->shape(TensorId::k).heads,
                                      .head_dim = file_->shape(TensorId::q).dim,
                                      .value_dim = file_->shape(TensorId::v).dim});
  if (found != wanted) {
    refuse("--model has {}, but the tensors have {}; leave the flag out", wanted, found);
  }
}

std::vector<std::string> JobSet::model_notes() const {
  if (!config_) return {};
  std::vector<std::string> notes = config_->notes;
  if (const Model& m = config_->model; m.window > 0 && !options_.has("window")) {
    notes.push_back(text("--model gives only the heads; for its {}, add --window {}",
                         counted(m.sliding_layers, "sliding layer"), m.window));
  }
  return notes;
}

std::vector<std::string> JobSet::require_usable_inputs(const Defaults& defaults) const {
  return require_usable_inputs(file_ ? jobs(defaults) : std::vector<Job>());
}

std::vector<std::string> JobSet::require_usable_inputs(const std::vector<Job>& jobs) const {
  constexpr double kSecondsWorthANote = 10;
  std::vector<std::string> notes = model_notes();
  if (!file_) return notes;
  notes.insert(notes.end(), capture_notes_.begin(), capture_notes_.end());

  // Scanning the file is slow. Its outcome depends only on the dtypes and on which keys are real.
  using Needs = std::tuple<DType, DType, Counts>;
  std::vector<Needs> scanned;
  for (const Job& job : jobs) {
    const Case& c = job.c;
    if (why_invalid(c)) continue;
    const Needs needs(c.dtype, c.dtype_of_kv(), c.lengths.empty() ? Counts{c.seq_len} : c.lengths);
    if (std::ranges::count(scanned, needs) > 0) continue;
    scanned.push_back(needs);

    file_->require_usable(c);
    std::vector<TensorId> used = file_->used(c);
    std::ranges::copy_if(file_->tensors().known(), std::back_inserter(used), is_mask);
    if (const auto unused = file_->tensors().others(used); !unused.empty()) {
      add_once(notes, text("not used from --inputs: {}", quote(join(unused))));
    }
    const double seconds = full_reference_seconds(c);
    if (c.backward && file_->has(TensorId::dout) && seconds > kSecondsWorthANote) {
      add_once(notes,
               text("where the file's dout is dense, checking dK and dV needs every query: up to "
                    "{} on one core",
                    duration_text(seconds)));
    }
  }
  return notes;
}

}  // namespace ringbench
