#include <malloc.h>

#include "tool/advise/advisor.hpp"
#include "tool/advise/heuristic.hpp"
#include "tool/advise/measured.hpp"
#include "tool/cli/advice_options.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/output.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

// "8 128k" and "8/128k" stand for the two flags.
Options with_positionals(const Invocation& invocation) {
  Options options = invocation.options;
  if (invocation.positionals.empty()) return options;
  for (const std::string& word : split(join(invocation.positionals, "/"), '/')) {
    if (options.has("gpu-count") && options.has("max-length")) {
      refuse("advise takes a GPU count and a length, and {} is one too many", quote(word));
    }
    options.set(*find_flag(options.has("gpu-count") ? "max-length" : "gpu-count"), word);
  }
  return options;
}

// What the candidates show about --results.
std::optional<std::string> doubt_about_results(const AdviceRequest& request, const Advice& advice) {
  if (request.measured.empty()) return {};
  const auto measured = std::ranges::find_if(advice.candidates, [](const Candidate& c) {
    return c.source && c.source != TimeSource::modelled;
  });
  if (measured == advice.candidates.end()) {
    const Case c = std::ranges::min(request.measured, {}, [&](const Result& result) {
                     return std::abs(result.job.c.seq_len - request.length);
                   }).job.c;
    return text("no case in --results matches; the nearest is for --phase {} with {}",
                name_of(phase_of(c)), shape_flags(c));
  }
  if (!request.hardware || request.hardware->profile.placement.kernel == measured->kernel)
    return {};
  return text(
      "measured times are for the kernel {} and modelled ones for {}, so they compare poorly",
      quote(measured->kernel), quote(request.hardware->profile.placement.kernel));
}

// A thousand ranks make steps of megabytes, and glibc would map and unmap each of them.
void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

ExitCode advise(const Invocation& invocation) {
  const Options options = with_positionals(invocation);
  const auto gpus = options.count("gpu-count", INT32_MAX);
  const auto length = options.count("max-length", int64_t{1} << 40);
  if (!gpus || !length)
    refuse("advise needs a GPU count and a length, as in: ringbench advise 8 128k");
  Asked asked = advice_request_of(options, *gpus, *length);
  const Output output(options.word("json"));

  keep_freed_memory();
  Recommendation answer = recommend(*gpus, *length);
  answer.phase = asked.request.phase;
  answer.advice = advise_on(asked.request, answer.sequence_parallel_size);
  answer.advice->assumptions = asked.assumptions;
  if (const auto doubt = doubt_about_results(asked.request, *answer.advice))
    asked.warnings.push_back(*doubt);
  answer.warnings.insert(answer.warnings.end(), asked.warnings.begin(), asked.warnings.end());
  for (const std::string& warning : answer.warnings) tell("warning", warning);
  const Platform platform = make_platform({.device = DeviceKind::cpu});
  output.finish({"advise", true, run_context(platform, invocation.argv), {}, {answer}},
                advice_summary(answer, options.on("all")));
  return ExitCode::success;
}

}  // namespace

const Command kAdviseCommand = {
    "advise",
    kAdvise,
    "Recommend a sequence-parallel size, on any machine",
    "advise --gpu-count 8 --max-length 128k\n"
    "advise 32 256k --model config.json --hardware h100-sxm --tensor-parallel 4",
    advise,
    true};

}  // namespace ringbench
