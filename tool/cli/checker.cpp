#include "tool/cli/checker.hpp"

#include "tool/base/clock.hpp"
#include "tool/check/hidden_dtype.hpp"
#include "tool/check/reading/dense_mask.hpp"
#include "tool/check/reading/file_mask.hpp"
#include "tool/check/reading/file_outputs.hpp"
#include "tool/cli/checking_options.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/report/advice/phrases.hpp"
#include "tool/report/progress_line.hpp"
#include "tool/verify/layouts.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

// No hypothesis is begun later than this.
constexpr double kDiagnosisSeconds = 60;

ReadingFlags reading_flags_of(const CaptureOptions& all) {
  const Options& options = all.options;
  ReadingFlags reading{.recorded = all.recorded};
  if (const auto word = options.word("shards")) {
    if (std::ranges::count(shards_words(), canonical(*word)) == 0)
      refuse_name("shards", *word, shards_words());
    reading.shards.name = canonical(*word);
  }
  if (const auto ranks = options.count("ranks", kMaxRanks))
    reading.shards.ranks = static_cast<int>(*ranks);
  for (const Flag& flag : flags()) {
    if (options.has(flag.name)) reading.given.emplace(flag.name);
  }
  if (!options.name<Layout>("layout")) reading.given.erase("layout");  // It may be "auto".
  return reading;
}

// Neither a default nor the files give these fields another value, so --model did.
ReadingFlags with_flags_of_model(ReadingFlags reading, const Options& options, const Case& c) {
  if (!options.has("model")) return reading;
  for (const char* flag :
       {"mask", "window", "chunk", "block-causal", "scale", "softcap", "latent"}) {
    const CaseField& field = *find_case_field(flag);
    if (!options.has(flag) && field.member.get(c) != default_value(field, c))
      reading.from_model.emplace(flag);
  }
  return reading;
}

// Turns on the switch that a tensor of the files stands for.
Options with_switch_for(TensorId tensor, std::string_view flag, const Options& options,
                        const TensorSet& tensors) {
  if (!tensors.has(tensor)) return options;
  if (options.has(flag) && !options.on(flag)) {
    refuse("--{} is off, but {} holds {}; leave out the flag, or the tensor with --ignore", flag,
           tensors.source(tensor), tensors.spelling(tensor));
  }
  return options.with(flag, "true");
}

Options with_mask_for(const Options& options, const TensorSet& tensors) {
  const bool has_lengths = options.has("lengths") || options.has("query-lengths");
  if (!options.has("mask")) {
    if (dense_masks_in(tensors).empty()) return options;
    return options.with("mask", name_of(has_lengths ? Mask::padding : Mask::none));
  }
  // A padding mask needs no --lengths if the files say where the padding is.
  const std::optional<Mask> mask = value_named<Mask>(*options.word("mask"));
  const bool files_give_padding = std::ranges::any_of(tensors.known(), [](TensorId tensor) {
    return tensor == TensorId::attention_mask || traits_of(tensor).role == TensorRole::offsets;
  });
  if (!mask || has_lengths || !files_give_padding) return options;
  return options.with("mask", name_of(is_causal(*mask) ? Mask::causal : Mask::none));
}

// Adds what the files imply, as the flags that `validate` would be given.
Options with_implied_flags(Options options, const TensorSet& tensors) {
  const std::vector<TensorId> outputs = outputs_in(tensors);
  if (outputs.empty()) {
    refuse("there is nothing to judge: the files hold {}, but none of {}",
           quote(join(tensors.others({}))), join(names_of(judgeable_outputs()), ", ", " or "));
  }
  if (std::ranges::any_of(outputs, is_gradient)) {
    if (!tensors.has(TensorId::dout)) {
      refuse(
          "gradients cannot be judged without dout; save it beside them, under that name or one "
          "such as grad_out");
    }
    options = options.with("backward", "true");
  }
  if (options.real("dropout", 0, 1).value_or(0) > 0) {
    refuse("--dropout cannot be checked, since another stack drops other pairs; run it without");
  }
  options = with_switch_for(TensorId::sinks, "sinks", options, tensors);
  options = with_switch_for(TensorId::dsinks, "sinks", options, tensors);
  options = with_switch_for(TensorId::alibi_slopes, "alibi", options, tensors);
  return with_mask_for(options, tensors).with("algorithm", "ring");
}

// No flag asked for the backward pass, so the message of why_invalid would not help.
void require_no_gradients_of_cache(const Case& c) {
  if (!c.backward || (!c.latent && !c.has_fp8_kv())) return;
  refuse(
      "{} for inference, and no gradients of it can be judged; leave them out with --ignore 'd*'",
      c.latent ? "--latent is" : "an fp8 cache, which a k_scale or v_scale implies, is");
}

// A scale that was not saved counts as 1, and no hypothesis could guess it.
std::optional<std::string> blame_absent_scales(const Case& c, const InputFile& file) {
  std::vector<TensorId> absent;
  if (!file.has(TensorId::k_scale)) absent.push_back(TensorId::k_scale);
  if (!file.has(TensorId::v_scale) && !c.latent) absent.push_back(TensorId::v_scale);
  if (!c.has_fp8_kv() || absent.empty()) return {};
  return text(
      "The files have no {}, so 1 was used. If the kernel was given another scale, save it under "
      "that name.",
      join(names_of(absent), ", ", " or "));
}

// Without a batch, sbhd is the same as bshd.
bool are_alike(Layout a, Layout b, const TensorSet& tensors) {
  const bool has_batch = tensors.parts(TensorId::q).front().stored->shape.size() == 4;
  return a == b || (!has_batch && a != Layout::bhsd && b != Layout::bhsd);
}

}  // namespace

Checker::Checker(const std::vector<std::string>& paths, const Options& options, int threads)
    : capture_(find_capture(paths)),
      given_(options_to_check(capture_, options)),
      flags_(reading_flags_of(given_)),
      tensors_(capture_.paths, {.sharded = flags_.shards.name || flags_.recorded.contains("ranks"),
                                .splits_heads = flags_.shards.dcp(),
                                .in_rank_order = !capture_.ranks.empty(),
                                .ignore = ignored_names(options)}),
      options_(with_implied_flags(given_.options, tensors_)),
      given_layout_(options_.name<Layout>("layout")),
      threads_(threads) {
  require_every_rank(tensors_, flags_.shards);
}

// A long check would otherwise notice a changed file only at its end.
std::function<void()> Checker::make_poll() const {
  return [this, since_look = Stopwatch()]() mutable {
    throw_if_interrupted();
    if (since_look.seconds() < 1) return;
    tensors_.require_same_stamps();
    since_look = {};
  };
}

FilesAsRead Checker::read(const InputFile& file, const Options& options) const {
  InputFile whole = file;
  whole.set_lengths(sequence_lengths(file, flags_.shards));
  const JobSet set(options.with("layout", name_of(file.layout())), whole);
  const Defaults defaults{
      .ranks = {tensors_.ranks()}, .seq_lens = {1}, .patterns = {Pattern::file}};
  const std::vector<Job> jobs = set.jobs(defaults);
  if (jobs.size() > 1) refuse("check judges one case; give each flag a single value");
  require_no_gradients_of_cache(jobs.front().c);
  if (const auto reason = why_invalid_before_reading(jobs.front().c))
    refuse("{} (the tensors were read as {})", *reason, name_of(file.layout()));
  ParallelFor parallel(threads_, make_poll());
  FilesAsRead files = read_files(whole, jobs.front(),
                                 with_flags_of_model(flags_, options, jobs.front().c), parallel);
  for (const std::string& note : set.model_notes(defaults))
    files.findings.notes.push_back(as_sentence(note));
  return files;
}

Judgement Checker::judged(const FilesAsRead& files, double diagnosis_seconds) const {
  ParallelFor parallel(threads_, make_poll());
  ShareProgress progress("comparing with the reference");
  return judge(files.parts, diagnosis_seconds, parallel,
               [&](double share) { progress.show(share); });
}

// The result is unset if the files do not fit this layout and these flags.
std::optional<Judgement> Checker::judged_with(Layout layout, const Options& options,
                                              double diagnosis_seconds) const {
  try {
    return judged(read(InputFile(tensors_, layout), options), diagnosis_seconds);
  } catch (const Error& error) {
    if (error.code() != ExitCode::bad_input) throw;
    return {};
  }
}

std::optional<std::string> Checker::blame_layout(const InputFile& file) const {
  for (const Layout layout : {Layout::bshd, Layout::bhsd, Layout::sbhd}) {
    if (are_alike(layout, file.layout(), tensors_)) continue;
    const std::optional<Judgement> other = judged_with(layout, options_, 0);
    if (!other || !other->passed()) continue;
    return text(
        "The tensors were read as {0}, but they pass with --layout {1}. If they are meant as {0}, "
        "this is the bug: they were given to a kernel that expects {1}.",
        name_of(file.layout()), name_of(layout));
  }
  return {};
}

// `dtype` is the one that the outputs turned out to have.
std::optional<std::vector<std::string>> Checker::blame_dtype(const InputFile& file,
                                                             DType dtype) const {
  std::optional<Judgement> narrower =
      judged_with(file.layout(), options_.with("dtype", name_of(dtype)), kDiagnosisSeconds);
  if (!narrower) return {};
  std::string_view outcome = "what follows is still wrong";
  if (narrower->passed()) outcome = "they pass: the errors are of rounding's size";
  narrower->diagnosis.insert(
      narrower->diagnosis.begin(),
      text("The results hold only {0} numbers, but were judged as fp32; with --dtype {0}, {1}.",
           name_of(dtype), outcome));
  return narrower->diagnosis;
}

// A diagnosis can be slow, so the first judgement makes none if another will take its place.
Judgement Checker::judge_and_explain(const InputFile& file, const FilesAsRead& files) const {
  const bool ambiguous = !given_layout_ && !tensors_.recorded_layout() && is_ambiguous(file);
  const std::optional<DType> dtype = hidden_dtype(files.parts.front());
  Judgement judgement = judged(files, ambiguous || dtype ? 0 : kDiagnosisSeconds);
  if (judgement.passed()) return judgement;

  // A pass proves the layout that was assumed. A failure is no verdict if the shapes leave it open.
  if (ambiguous) refuse_if_ambiguous(file);
  if (const auto sentence = blame_layout(file)) {
    judgement.diagnosis = {*sentence};
    judgement.is_unexplained = false;
  } else if (dtype) {
    const auto sentences = blame_dtype(file, *dtype);
    judgement.diagnosis = sentences ? *sentences : judged(files, kDiagnosisSeconds).diagnosis;
  }
  if (!judgement.is_unexplained) return judgement;
  refuse_if_first_rank_may_be_missing(tensors_, flags_.shards);
  if (const auto sentence = blame_absent_scales(files.parts.front().c(), file))
    judgement.diagnosis.push_back(*sentence);
  return judgement;
}

Checker::Outcome Checker::check() const {
  Outcome found;
  tensors_.read_unchanged([&] { found = outcome(); });
  return found;
}

Checker::Outcome Checker::outcome() const {
  const InputFile file(tensors_, given_layout_);
  const FilesAsRead files = read(file, options_);
  const Judgement judgement = judge_and_explain(file, files);
  if (judgement.passed()) refuse_lost_gradients(capture_, ignored_names(options_));

  Result result{.job = files.parts.front().job,
                .status = Status::pass,
                .checks = judgement.checks,
                .findings = files.findings};
  if (capture_)
    result.findings->read_as.push_back({.topic = "capture", .words = capture_reading(capture_)});
  std::vector<std::string>& notes = result.findings->notes;
  notes.insert(notes.begin(), given_.notes.begin(), given_.notes.end());
  for (std::string& note : tolerance_notes(result.job.checking)) notes.push_back(std::move(note));
  notes.insert(notes.end(), judgement.notes.begin(), judgement.notes.end());
  result.findings->diagnosis = judgement.diagnosis;
  if (!judgement.passed()) {
    result.status = Status::fail;
    result.reason = describe_failure(*std::ranges::find(result.checks, false, &Check::passed));
  }
  return {.result = std::move(result), .used = files.used};
}

}  // namespace ringbench
