#include "tool/cases/machine/kernel_trial.hpp"

#include <cctype>

#include "tool/cases/case_runner.hpp"
#include "tool/device/watchdog.hpp"
#include "tool/launch/local/local_group.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr double kDeadlineSeconds = 20;

// The job has both passes, the merges of a ring, and padding that holds NaN. It has one rank,
// because a GPU may admit only one process.
Job trial_job(DType dtype, int64_t dim, int64_t queries, int64_t keys) {
  constexpr int64_t kPadding = 3;
  return {.c = {.seq_len = keys + kPadding,
                .query_len = queries + kPadding,
                .head_dim = dim,
                .value_dim = dim,
                .dtype = dtype,
                .mask = Mask::padding_causal,
                .lengths = {keys},
                .query_lengths = {queries},
                .scale = 0.125,
                .backward = true},
          .checking = {.keys_in_thirds = true}};
}

std::vector<Job> trial_jobs(const Gpu& gpu) {
  // Its tasks are long enough to be cut into parts, and for a part to refill a stage.
  const Job long_tasks = trial_job(DType::bf16, 128, 440, 2350);
  // It has groups of heads on several KV heads, and more tasks than there are blocks.
  Job many_tasks = trial_job(DType::bf16, 128, 30, 30);
  many_tasks.c.kv_heads = gpu.multiprocessors / 2 + 2;
  many_tasks.c.heads = 2 * many_tasks.c.kv_heads;
  return {long_tasks, many_tasks, trial_job(DType::fp16, 64, 300, 500)};
}

// Returns why the first job that failed did so. Throws if the worker dies, hangs or lacks memory.
std::optional<std::string> run_trial_jobs(size_t row, const Gpu& gpu, double timeout_seconds) {
  // Starting CUDA can take long and shows no progress, so the deadline runs from after that.
  const double start_seconds = std::max(timeout_seconds, 60.0);
  const double job_seconds = std::min(timeout_seconds, kDeadlineSeconds);
  std::optional<Watchdog> deadline;
  const auto check_deadline = [&] {
    if (deadline && deadline->timed_out()) fail("it did not finish within {} s", job_seconds);
  };
  const Placement placement{.device = DeviceKind::cuda,
                            .kernel = std::string(kGpuKernels.at(row).name)};
  Workers workers(start_local_group({ChildOptions{}}, start_seconds), start_seconds,
                  check_deadline);
  workers.ask(request::Start{.placement = placement,
                             .gpus = {gpu.index},
                             .timeout_seconds = start_seconds,
                             .gpu_kernel = {.row = row, .named = true}});
  for (const Job& job : trial_jobs(gpu)) {
    deadline.emplace(Watch{.timeout_seconds = job_seconds});
    Result result{.job = job, .placement = placement};
    run_case(result, {}, workers);
    if (result.status != Status::pass) return result.reason;
  }
  return {};
}

}  // namespace

KernelTrial try_kernel(size_t row, const Gpu& gpu, double timeout_seconds) {
  using enum KernelTrial::Outcome;
  const std::string_view name = kGpuKernels.at(row).name;
  try {
    const std::optional<std::string> reason = run_trial_jobs(row, gpu, timeout_seconds);
    if (!reason) return {.kernel = name, .outcome = passed};
    return {.kernel = name, .outcome = failed, .cause = *reason};
  } catch (const OutOfMemory& error) {
    return {.kernel = name, .outcome = out_of_memory, .cause = error.what()};
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return {.kernel = name, .outcome = failed, .cause = error.what()};
  }
}

std::string outcome_text(const KernelTrial& trial) {
  switch (trial.outcome) {
    case KernelTrial::Outcome::failed:
      return "failed: " + trial.cause;
    case KernelTrial::Outcome::out_of_memory:
      return "not made: " + trial.cause;
    case KernelTrial::Outcome::passed:
      break;
  }
  return "passed";
}

std::string trial_warning(const KernelTrial& trial) {
  const std::string effect =
      text("Using the slower {} kernel, so timings understate this GPU.", kGeneralGpuKernel.name);
  if (trial.outcome == KernelTrial::Outcome::out_of_memory) {
    return text(
        "there was no room to try the {0} kernel ({1}). {2} Free some memory, or give --kernel {0}",
        trial.kernel, trial.cause, effect);
  }
  std::string capitals(trial.kernel);
  for (char& letter : capitals) letter = static_cast<char>(std::toupper(letter));
  return text(
      "THE {} KERNEL FAILED ITS TRIAL ({}). {} To look into it, run validate --kernel {} "
      "--backward",
      capitals, trial.cause, effect, trial.kernel);
}

}  // namespace ringbench
