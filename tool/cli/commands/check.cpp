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

constexpr double kReferenceSeconds = 5;   // nominal, for one core; beyond it rows are sampled
constexpr double kDiagnosisSeconds = 60;  // no theory is begun later than this

Options with(const Options& options, std::string_view flag, std::string_view value) {
  Options one;
  one.set(*find_flag(flag), std::string(value));
  return one.over(options);
}

// What the files imply, as the flags that `validate` would be given.
Options completed(Options options, const TensorSet& tensors) {
  const std::vector<TensorId> results = judged_tensors();
  if (std::ranges::none_of(results, [&](TensorId tensor) { return tensors.has(tensor); })) {
    refuse("there is nothing to judge: the files hold {}, but none of {}",
           quote(join(tensors.others({}))), join(names_of(results), ", ", " or "));
  }
  if (tensors.has(TensorId::dq) || tensors.has(TensorId::dk) || tensors.has(TensorId::dv)) {
    if (!tensors.has(TensorId::dout))
      refuse("gradients cannot be judged without dout; save it beside them");
    options = with(options, "backward", "true");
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
  return with(options, "algorithm", shards);
}

// The files under one set of flags, judged.
struct CheckResult {
  CheckInput input;
  std::vector<Check> checks;

  bool passed() const { return std::ranges::all_of(checks, &Check::passed); }
};

class Checker {
 public:
  Checker(const Invocation& invocation, int threads)
      : tensors_(invocation.positionals, invocation.options.has("shards")),
        options_(completed(invocation.options, tensors_)),
        layout_is_known_(options_.name<Layout>("layout") || tensors_.recorded_layout()),
        parallel_(threads, throw_if_interrupted) {}

  CheckResult hear() { return hear(options_); }

  // Flags that were left out are suspected before the implementation is.
  std::vector<std::string> explain(const CheckResult& failed) {
    if (const auto sentence = blame_layout(failed.input.file)) return {*sentence};
    const auto dtype = hidden_dtype(failed.input);
    const auto narrow =
        dtype ? try_to_hear(with(options_, "dtype", name_of(*dtype))) : std::nullopt;
    if (!narrow) return diagnose(failed.input, failed.checks, kDiagnosisSeconds, parallel_);
    std::vector<std::string> sentences =
        diagnose(narrow->input, narrow->checks, kDiagnosisSeconds, parallel_);
    sentences.insert(
        sentences.begin(),
        text("The results hold only {0} numbers, but were judged as fp32; with --dtype {0}, {1}.",
             name_of(*dtype),
             narrow->passed() ? "they pass: the errors are of rounding's size"
                              : "what follows is still wrong"));
    return sentences;
  }

 private:
  CheckResult hear(const Options& options) {
    const InputFile file(tensors_, options.name<Layout>("layout"));
    const std::vector<Job> jobs = JobSet(with(options, "layout", name_of(file.layout())), file)
                                      .jobs({.ranks = {tensors_.ranks()},
                                             .seq_lens = {1},
                                             .patterns = {Pattern::file},
                                             .reference_seconds = kReferenceSeconds});
    if (jobs.size() > 1) refuse("check judges one case; give each flag a single value");
    if (const auto reason = why_unsupported(jobs.front().c)) refuse("{}", *reason);
    CheckResult hearing{check_input_of(jobs.front(), file)};
    if (const double seconds = key_gradient_seconds(hearing.input) / parallel_.threads();
        seconds > 10) {
      tell("note",
           text("dK and dV depend on {} rows of dout, so checking them takes about {}; "
                "validate --backward --save-inputs makes a sparse dout",
                grouped(std::ssize(hearing.input.nonzero_dout_rows)), duration_text(seconds)));
    }
    hearing.checks = judge(hearing.input, parallel_);
    return hearing;
  }

  std::optional<CheckResult> try_to_hear(const Options& options) {
    try {
      return hear(options);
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
      const auto other = try_to_hear(with(options_, "layout", name_of(layout)));
      if (other && other->passed()) {
        return text("The tensors were read as {}, but they pass with --layout {}.",
                    name_of(file.layout()), name_of(layout));
      }
    }
    return {};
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

  const CheckResult hearing = checker.hear();
  Result result{.job = hearing.input.job, .status = Status::pass, .checks = hearing.checks};
  result.diagnosis = hearing.passed() ? std::vector<std::string>() : checker.explain(hearing);
  if (!hearing.passed()) {
    result.status = Status::fail;
    result.reason = describe_failure(*std::ranges::find(result.checks, false, &Check::passed));
  }
  output.finish({"check", true, run_context(platform, invocation.argv), {result}},
                check_summary(hearing.input, result));
  return hearing.passed() ? ExitCode::success : ExitCode::failed;
}

}  // namespace

const Command kCheckCommand = {
    "check",
    kCheckFiles,
    "Judge tensors that another implementation produced, and name the likely bug",
    "check tensors.safetensors\n"
    "check inputs.safetensors results.npz --layout bhsd --mask none\n"
    "check gathered.safetensors --ranks 8 --window 4096\n"
    "check rank*.safetensors --shards zigzag",
    check,
    true};

}  // namespace ringbench
