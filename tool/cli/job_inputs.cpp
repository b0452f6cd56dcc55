// The part of JobSet that opens and checks the files that --inputs and --model name.
#include "tool/cli/capture_options.hpp"
#include "tool/cli/checking_options.hpp"
#include "tool/cli/impl_names.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/verify/sample.hpp"

namespace ringbench {

JobSet::JobSet(Options options, InputFile file)
    : options_(std::move(options)), impls_(impl_names(options_)), file_(std::move(file)) {
  open_model();
}

JobSet::JobSet(Options options) : options_(std::move(options)), impls_(impl_names(options_)) {
  open_inputs();
  open_model();
}

void JobSet::open_inputs() {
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
}

void JobSet::open_model() {
  if (options_.has("model")) {
    model_.emplace(options_, file_);
  } else if (options_.has("model-layer")) {
    refuse("--model-layer chooses among the layers of --model; add that flag");
  }
}

// The model, with only the kinds of layer that these cases are to be made of.
ModelCases JobSet::model_for(const std::vector<Case>& plain, const Defaults& defaults) const {
  ModelCases model = *model_;
  const bool is_for_check = file_ && !options_.has("inputs");
  if (is_for_check) model.keep_kind_of_tensors(plain.front());
  if (defaults.single) model.keep_first_kind();
  if (std::ssize(plain) * model.kinds() > kMaxCases) {
    refuse("with {} of layer the lists pass the limit of {} cases; give --model-layer",
           counted(model.kinds(), "kind"), grouped(kMaxCases));
  }
  return model;
}

std::vector<Case> JobSet::with_model(std::vector<Case> plain, const Defaults& defaults) const {
  if (!model_) return plain;
  std::vector<LayersCase> made = model_for(plain, defaults).cases_for(plain);
  std::vector<Case> cases;
  cases.reserve(made.size());
  for (LayersCase& one : made) cases.push_back(std::move(one.c));
  return cases;
}

std::vector<std::string> JobSet::model_notes(const Defaults& defaults) const {
  if (!model_) return {};
  const std::vector<Case> plain = plain_cases(defaults);
  return model_for(plain, defaults).notes(plain);
}

std::vector<std::string> JobSet::require_usable_inputs(const Defaults& defaults) const {
  return require_usable_inputs(file_ ? jobs(defaults) : std::vector<Job>());
}

std::vector<std::string> JobSet::require_usable_inputs(const std::vector<Job>& jobs) const {
  constexpr double kSecondsWorthANote = 10;
  if (!file_) return {};
  std::vector<std::string> notes = capture_notes_;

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
