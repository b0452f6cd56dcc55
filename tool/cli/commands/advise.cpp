// This is the `advise` command, which recommends a sequence-parallel size without running anything.
#include "tool/advise/advisor.hpp"
#include "tool/advise/candidates.hpp"
#include "tool/advise/heuristic.hpp"
#include "tool/advise/measured.hpp"
#include "tool/base/allocator.hpp"
#include "tool/cli/advice_options.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/output.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

// "8 128k" and "8/128k" stand for --gpu-count 8 --max-length 128k.
Options with_positionals(const Invocation& invocation) {
  Options options = invocation.options;
  if (invocation.positionals.empty()) return options;
  for (const std::string& word : split(join(invocation.positionals, "/"), '/')) {
    if (!options.has("gpu-count")) {
      options.set(*find_flag("gpu-count"), word);
    } else if (!options.has("max-length")) {
      options.set(*find_flag("max-length"), word);
    } else {
      refuse("advise takes a GPU count and a length, and {} is one too many", quote(word));
    }
  }
  return options;
}

const Case& measured_case_nearest_in_length(const AdviceRequest& request) {
  const auto distance = [&](const Result& result) {
    return std::abs(result.job.c.seq_len - request.length);
  };
  return std::ranges::min_element(request.measured, {}, distance)->job.c;
}

// Warns if --results matched no candidate, or if it was measured with another kernel than the
// profile's. Neither is known until the candidates have been costed.
std::optional<std::string> warning_about_results(const AdviceRequest& request,
                                                 const Advice& advice) {
  if (request.measured.empty()) return {};
  const auto measured = std::ranges::find_if(advice.candidates, has_measured_time);
  if (measured == advice.candidates.end()) {
    const Case& c = measured_case_nearest_in_length(request);
    return text("no case in --results matches; the nearest is for --phase {} with {}",
                name_of(phase_of(c)), shape_flags(c));
  }
  if (!request.hardware || request.hardware->profile.placement.kernel == measured->kernel)
    return {};
  return text(
      "measured times are for the kernel {} and modelled ones for {}, so they compare poorly",
      quote(measured->kernel), quote(request.hardware->profile.placement.kernel));
}

Recommendation answer_to(const ParsedAdviceRequest& parsed) {
  const AdviceRequest& request = parsed.request;
  Recommendation answer = recommend_by_heuristic(request.gpus, request.length);
  answer.phase = request.phase;
  answer.advice = advise_on(request, answer.sequence_parallel_size);
  answer.advice->assumptions = parsed.assumptions;
  answer.warnings.insert(answer.warnings.end(), parsed.warnings.begin(), parsed.warnings.end());
  if (const auto warning = warning_about_results(request, *answer.advice))
    answer.warnings.push_back(*warning);
  return answer;
}

ExitCode advise(const Invocation& invocation) {
  constexpr int64_t kLongestLength = int64_t{1} << 40;
  const Options options = with_positionals(invocation);
  const auto gpus = options.count("gpu-count", INT32_MAX);
  const auto length = options.count("max-length", kLongestLength);
  if (!gpus || !length)
    refuse("advise needs a GPU count and a length, as in: ringbench advise 8 128k");
  const ParsedAdviceRequest parsed = parse_advice_request(options, *gpus, *length);
  const Output output(options, OutputKind::advice);

  keep_freed_memory();
  const Recommendation answer = answer_to(parsed);
  for (const std::string& warning : answer.warnings) tell("warning", warning);
  const Platform platform = make_platform({.device = DeviceKind::cpu});
  Report report{.command = "advise", .complete = true};
  report.context = run_context(platform, invocation.argv);
  report.recommendations.push_back(answer);
  output.finish(report, advice_summary(answer, options.on("all")));
  return ExitCode::success;
}

}  // namespace

const Command kAdviseCommand = {
    .name = "advise",
    .id = kAdvise,
    .summary = "Recommend a sequence-parallel size, on any machine",
    .examples =
        "advise --gpu-count 8 --max-length 128k\n"
        "advise 32 256k --model config.json --hardware h100-sxm --tensor-parallel 4",
    .run = advise,
    .takes_positionals = true};

}  // namespace ringbench
