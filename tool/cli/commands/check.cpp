// `ringbench check` judges the tensors in a user's files, and explains a failure.
#include "tool/cases/machine/platform.hpp"
#include "tool/check/diagnosis.hpp"
#include "tool/check/sharding.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/cli/output.hpp"
#include "tool/formats/files.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/check_summary.hpp"
#include "tool/verify/layouts.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

// The reference gets this much nominal time on one core. Beyond it, rows are sampled.
constexpr double kReferenceSeconds = 5;
// No hypothesis is begun later than this.
constexpr double kDiagnosisSeconds = 60;
// A note warns of a wait that is longer than this.
constexpr double kLongWaitSeconds = 10;

Options with_flag(const Options& options, std::string_view flag, std::string_view value) {
  Options one;
  one.set(*find_flag(flag), std::string(value));
  return one.over(options);
}

// Adds what the files imply, as the flags that `validate` would be given.
Options with_implied_flags(Options options, const TensorSet& tensors) {
  std::vector<TensorId> present = judged_tensors();
  std::erase_if(present, [&](TensorId tensor) { return !tensors.has(tensor); });
  if (present.empty()) {
    refuse("there is nothing to judge: the files hold {}, but none of {}",
           quote(join(tensors.others({}))), join(names_of(judged_tensors()), ", ", " or "));
  }
  if (std::ranges::any_of(present, is_gradient)) {
    if (!tensors.has(TensorId::dout))
      refuse("gradients cannot be judged without dout; save it beside them");
    options = with_flag(options, "backward", "true");
  }
  if (options.real("dropout", 0, 1).value_or(0) > 0) {
    refuse("--dropout cannot be checked, since another stack drops other pairs; run it without");
  }
  const std::string shards = canonical(options.word("shards").value_or("ring"));
  if (std::ranges::count(kShardingNames, shards) == 0) {
    refuse_name("shards", shards, {kShardingNames.begin(), kShardingNames.end()});
  }
  if (const auto ranks = options.count("ranks", kMaxRanks);
      tensors.ranks() > 1 && ranks && ranks != tensors.ranks()) {
    refuse("--ranks is {}, but the files hold the shards of {}", *ranks, tensors.ranks());
  }
  return with_flag(options, "algorithm", shards);
}

// Judges the files under the given flags and, to explain a failure, under others.
class Checker {
 public:
  Checker(const Invocation& invocation, int threads)
      : tensors_(invocation.positionals, invocation.options.has("shards")),
        options_(with_implied_flags(invocation.options, tensors_)),
        layout_is_known_(options_.name<Layout>("layout") || tensors_.recorded_layout()),
        parallel_(threads, throw_if_interrupted) {}

  CheckResult check() { return check_with(options_); }

  // Flags that were left out are suspected before the implementation is.
  std::vector<std::string> explain(const CheckResult& failed) {
    if (const auto sentence = blame_layout(failed.input.file)) return {*sentence};
    if (const auto dtype = hidden_dtype(failed.input)) {
      if (const auto narrower = try_to_check(with_flag(options_, "dtype", name_of(*dtype))))
        return blame_dtype(*narrower);
    }
    return diagnose(failed, kDiagnosisSeconds, parallel_);
  }

 private:
  CheckResult check_with(const Options& options) {
    const InputFile file(tensors_, options.name<Layout>("layout"));
    const std::vector<Job> jobs = JobSet(with_flag(options, "layout", name_of(file.layout())), file)
                                      .jobs({.ranks = {tensors_.ranks()},
                                             .seq_lens = {1},
                                             .patterns = {Pattern::file},
                                             .reference_seconds = kReferenceSeconds});
    if (jobs.size() > 1) refuse("check judges one case; give each flag a single value");
    if (const auto reason = why_unsupported(jobs.front().c)) refuse("{}", *reason);
    CheckInput input = check_input_of(jobs.front(), file);
    const double seconds = key_gradient_seconds(input) / parallel_.threads();
    if (seconds > kLongWaitSeconds) {
      tell("note", text("dK and dV depend on {} rows of dout, so checking them takes about {}; "
                        "validate --backward --save-inputs makes a sparse dout",
                        grouped(std::ssize(input.nonzero_dout_rows)), duration_text(seconds)));
    }
    return judge(std::move(input), parallel_);
  }

  // The result is unset if the files do not fit these flags.
  std::optional<CheckResult> try_to_check(const Options& options) {
    try {
      return check_with(options);
    } catch (const Error& error) {
      if (error.code() != ExitCode::bad_input) throw;
      return {};
    }
  }

  // A pass proves the layout that was assumed. A failure is no verdict if the shapes leave it open.
  std::optional<std::string> blame_layout(const InputFile& file) {
    if (layout_is_known_) return {};
    refuse_if_ambiguous(file);
    for (const Layout layout : {Layout::bshd, Layout::bhsd, Layout::sbhd}) {
      if (layout == file.layout()) continue;
      const auto other = try_to_check(with_flag(options_, "layout", name_of(layout)));
      if (other && other->passed()) {
        return text("The tensors were read as {}, but they pass with --layout {}.",
                    name_of(file.layout()), name_of(layout));
      }
    }
    return {};
  }

  // `narrower` is the result in the dtype that the outputs turned out to have.
  std::vector<std::string> blame_dtype(const CheckResult& narrower) {
    std::string_view outcome = "what follows is still wrong";
    if (narrower.passed()) outcome = "they pass: the errors are of rounding's size";
    std::vector<std::string> sentences = diagnose(narrower, kDiagnosisSeconds, parallel_);
    sentences.insert(
        sentences.begin(),
        text("The results hold only {0} numbers, but were judged as fp32; with --dtype {0}, {1}.",
             name_of(narrower.input.c().dtype), outcome));
    return sentences;
  }

  TensorSet tensors_;
  Options options_;
  bool layout_is_known_;
  ParallelFor parallel_;
};

ExitCode check(const Invocation& invocation) {
  if (invocation.positionals.empty())
    refuse("check needs the files to judge: ringbench check FILE...");
  const auto json = invocation.options.word("json");
  for (const std::string& path : invocation.positionals) {
    if (json && same_file(*json, path))
      refuse("--json names {}, which is to be judged; use another file", quote(path));
  }
  const Output output(json);
  catch_interrupts();
  const Platform platform = make_platform({.device = DeviceKind::cpu});
  Checker checker(invocation, platform.hosts.coordinator.cores);

  const CheckResult checked = checker.check();
  Result result{.job = checked.input.job, .status = Status::pass, .checks = checked.checks};
  result.diagnosis.emplace();  // It is an empty list in the JSON of a pass.
  if (!checked.passed()) {
    result.diagnosis = checker.explain(checked);
    result.status = Status::fail;
    result.reason = describe_failure(*std::ranges::find(result.checks, false, &Check::passed));
  }
  output.finish({.command = "check",
                 .complete = true,
                 .context = run_context(platform, invocation.argv),
                 .results = {result}},
                check_summary(checked.input, result));
  return checked.passed() ? ExitCode::success : ExitCode::failed;
}

}  // namespace

const Command kCheckCommand = {
    .name = "check",
    .id = kCheckFiles,
    .summary = "Judge tensors that another implementation produced, and name the likely bug",
    .examples =
        "check tensors.safetensors\n"
        "check inputs.safetensors results.npz --layout bhsd --mask none\n"
        "check gathered.safetensors --ranks 8 --window 4096\n"
        "check rank*.safetensors --shards zigzag",
    .run = check,
    .takes_positionals = true};

}  // namespace ringbench
