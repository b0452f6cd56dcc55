// This is the `advise` command, which says how to split a job over GPUs without running anything.
#include "tool/advise/advisor.hpp"
#include "tool/advise/confirming_sweep.hpp"
#include "tool/advise/heuristic.hpp"
#include "tool/advise/measured.hpp"
#include "tool/advise/search/layouts.hpp"
#include "tool/base/allocator.hpp"
#include "tool/cli/advice_options.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/output.hpp"
#include "tool/formats/files.hpp"
#include "tool/report/document/html.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

constexpr int64_t kLongestAdvisedLength = int64_t{1} << 40;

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

Recommendation answer_to(const ParsedAdviceRequest& parsed, AttentionCosts& costs) {
  const AdviceRequest& request = parsed.request;
  Recommendation answer = recommend_by_heuristic(request.gpus, request.length, gpus_left(request));
  answer.phase = request.phase;
  Advice advice = advise_on(request, costs, answer.sequence_parallel_size);
  advice.assumptions.insert(advice.assumptions.begin(), parsed.assumptions.begin(),
                            parsed.assumptions.end());
  answer.warnings.insert(answer.warnings.end(), parsed.warnings.begin(), parsed.warnings.end());
  std::ranges::move(memory_warnings(request, advice), std::back_inserter(answer.warnings));
  if (const auto warning = warning_about_results(request, advice))
    answer.warnings.push_back(*warning);
  answer.advice = std::make_shared<const Advice>(std::move(advice));
  return answer;
}

// Each pair of one of these GPU counts and one of these lengths gets an answer.
struct AdviceAxes {
  std::vector<int64_t> gpus, lengths;
};

AdviceAxes axes_asked_for(const Options& options) {
  constexpr size_t kMostAnswers = 64;
  if (!options.has("gpu-count") || !options.has("max-length"))
    refuse("advise needs a GPU count and a length, as in: ringbench advise 8 128k");
  // Other commands take one value of these two flags, so Options::counts would refuse a list.
  AdviceAxes axes{
      .gpus = parse_counts("gpu-count", *options.word("gpu-count"), INT32_MAX),
      .lengths = parse_counts("max-length", *options.word("max-length"), kLongestAdvisedLength)};
  if (axes.gpus.size() * axes.lengths.size() > kMostAnswers) {
    refuse("{} by {} is more than the {} answers that advise gives at once",
           counted(std::ssize(axes.gpus), "GPU count"), counted(std::ssize(axes.lengths), "length"),
           kMostAnswers);
  }
  return axes;
}

// A single value gains its neighbours, from a quarter of it to four times it, within the limits.
std::vector<int64_t> with_neighbours(std::vector<int64_t> values, int64_t unit, int64_t most) {
  if (values.size() == 1) {
    const int64_t value = values.front();
    for (const int64_t factor : {2, 4}) {
      if (value % (factor * unit) == 0) values.push_back(value / factor);
      if (value <= most / factor) values.push_back(value * factor);
    }
  }
  std::ranges::sort(values);
  return values;
}

// The cells are in order of length, and then of GPU count.
std::vector<GridCell> grid_around(const AdviceAxes& asked, const ParsedAdviceRequest& shared,
                                  const Options& options, AttentionCosts& costs) {
  const AdviceRequest& request = shared.request;
  const int64_t group = gpus_of_given_sizes(request);
  // Documents may suit only the lengths that were asked for.
  std::vector<int64_t> lengths = asked.lengths;
  std::ranges::sort(lengths);
  if (!options.has("documents")) lengths = with_neighbours(lengths, 1, kLongestAdvisedLength);
  std::vector<GridCell> grid;
  for (const int64_t length : lengths) {
    for (const int64_t gpus : with_neighbours(asked.gpus, group, INT32_MAX))
      grid.push_back(
          grid_cell_for(with_gpus_and_length(shared, options, gpus, length).request, costs));
  }
  return grid;
}

ExitCode advise(const Invocation& invocation) {
  const Options options = with_positionals(invocation);
  const AdviceAxes axes = axes_asked_for(options);
  const ParsedAdviceRequest shared = parse_advice_request(options);
  std::vector<ParsedAdviceRequest> requests;
  for (const int64_t gpus : axes.gpus) {
    for (const int64_t length : axes.lengths)
      requests.push_back(with_gpus_and_length(shared, options, gpus, length));
  }
  const Output output(options, OutputKind::advice);

  keep_freed_memory();
  AttentionCosts costs;
  Report report{.command = "advise", .complete = true};
  std::vector<std::string> warnings;
  for (const ParsedAdviceRequest& request : requests) {
    report.recommendations.push_back(answer_to(request, costs));
    for (const std::string& warning : report.recommendations.back().warnings)
      add_once(warnings, warning);
  }
  for (const std::string& warning : warnings) tell("warning", warning);
  report.context = run_context(make_platform({.device = DeviceKind::cpu}), invocation.argv);

  const bool all = options.on("all");
  if (const auto path = options.word("html")) {
    const std::vector<GridCell> grid = grid_around(axes, shared, options, costs);
    const std::string page = html_of(advice_page(report.recommendations, grid, all));
    const std::string_view content = page;
    replace_file(*path, {&content, 1});
    // The page has all that the summary has, and must be alone on standard output.
    if (is_standard_output(*path)) {
      output.finish(report, Document{});
      return ExitCode::success;
    }
  }
  output.finish(report, advice_summary(report.recommendations, all));
  return ExitCode::success;
}

}  // namespace

const Command kAdviseCommand = {
    .name = "advise",
    .id = kAdvise,
    .summary = "Say whether a job fits on its GPUs, how to split it and how fast it will run",
    .arguments = "GPUS LENGTH",
    .examples =
        "advise 8 128k --model llama-3.1-8b --recompute --framework torchtitan\n"
        "advise 8 1m --model qwen3-32b --framework vllm\n"
        "advise 8:64 32k:1m --model config.json --hardware h200 --html advice.html",
    .common_flags = "model hardware framework phase recompute finetune html json",
    .run = advise};

}  // namespace ringbench
