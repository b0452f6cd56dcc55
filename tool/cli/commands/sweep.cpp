// The `sweep` command.
#include <cmath>
#include <filesystem>

#include "tool/base/clock.hpp"
#include "tool/cases/sampler.hpp"
#include "tool/cli/commands/run_command.hpp"
#include "tool/formats/files.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

TimingOptions timing_options(const Options& options) {
  const auto samples = options.count("samples", 100 * Sampler::kMostSamples);
  const auto seconds = options.real("max-time", 0, 1e6);
  return TimingOptions{
      .samples = samples.value_or(0),
      .max_seconds = seconds.value_or(samples ? INFINITY : TimingOptions{}.max_seconds),
      .breakdown = options.on("breakdown"),
      .trace = options.has("trace"),
      .rehearse = options.on("rehearse")};
}

std::string new_results_file() {
  std::error_code error;
  std::filesystem::create_directories("results", error);
  if (error) fail("cannot make the folder 'results': {}; give --json FILE", error.message());
  std::string date = utc_now();
  std::erase_if(date, [](char c) { return c == '-' || c == ':'; });
  return text("results/sweep-{}-{}.json", date, unique_word());
}

ExitCode sweep(const Invocation& invocation) {
  return run_cases({.name = "sweep",
                    .defaults = sweep_defaults,
                    .timing_options = timing_options,
                    .default_json_path = new_results_file,
                    .summary = sweep_summary},
                   invocation);
}

}  // namespace

const Command kSweepCommand = {
    .name = "sweep",
    .id = kSweep,
    .summary =
        "Validate and time attention on this machine, and recommend a sequence-parallel size",
    .examples =
        "sweep --model llama-3.1-8b --seq-len 8k:128k --backward --json sweep.json\n"
        "sweep --impl mine.py,torch --seq-len 8k:128k --backward\n"
        "sweep --algorithm tree --seq-len 128k --heads 32 --kv-heads 8",
    .common_flags = "impl algorithm ranks seq-len model backward json",
    .run = sweep};

}  // namespace ringbench
