#include "tool/cases/machine/gpu_kernel.hpp"

#include "tool/cases/allocating.hpp"
#include "tool/cases/case_runner.hpp"
#include "tool/device/watchdog.hpp"
#include "tool/launch/local/local_group.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/seeds.hpp"

namespace ringbench {
namespace {

constexpr double kDeadlineSeconds = 20;

// Both passes, with the merges of a ring and with padding that holds NaN. It has one rank, because
// a GPU may admit only one process.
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

// As much of a block as the choice of a kernel depends on.
Block outline_of(const Case& c, const op::Pairing& pairing) {
  static constexpr float kSomeSlope = 0;
  static constexpr int32_t kSomePage = 0;
  return {
      .q = {.shape = pairing.q.shape},
      .k = {.shape = pairing.kv.k.shape},
      .v = {.shape = pairing.kv.v.shape},
      .scale = static_cast<float>(c.scale),
      .heads = {.group = static_cast<int32_t>(c.group())},
      .modifiers = {static_cast<float>(c.softcap), c.alibi ? &kSomeSlope : nullptr, dropout_of(c)},
      .pages = {pairing.paged ? &kSomePage : nullptr}};
}

// Whether `uses(operation)` holds for any operation of that kind in the case's plan.
template <class Op, class Uses>
bool any_launch(const Case& c, Uses uses) {
  // Features and dims rule most cases out with no walk through every step of every rank.
  const View keys{.shape = {1, c.seq_len, 1, std::max(c.head_dim, c.value_dim)}};
  const Op ample{.pairing = {.q = {.shape = {1, kMaxLength, 1, 1}}, .kv = {keys, keys}}};
  if (!uses(ample)) return false;
  const Plan plan = plan_of(c);
  for (int64_t index = 0; index < plan.steps; ++index) {
    for (int rank = 0; rank < plan.ranks; ++rank) {
      const Step step = plan.step(rank, index);
      for (const Operation& operation : step.operations) {
        const auto* wanted = std::get_if<Op>(&operation);
        if (wanted != nullptr && uses(*wanted)) return true;
      }
    }
  }
  return false;
}

}  // namespace

std::optional<std::string> try_wgmma(const Gpu& gpu, double timeout_seconds) {
  // Starting CUDA can take long and shows no progress, so the deadline runs from after that.
  const double patience = std::max(timeout_seconds, 60.0);
  const double seconds = std::min(timeout_seconds, kDeadlineSeconds);
  std::optional<Watchdog> deadline;
  const auto tick = [&] {
    if (deadline && deadline->timed_out()) fail("it did not finish within {} s", seconds);
  };
  const Placement placement{.device = DeviceKind::cuda, .kernel = kWgmmaKernel};
  try {
    Workers workers(start_children(1, patience, [](Spawn&) {}), patience, tick);
    ask_with_room(workers,
                  request::Start{placement, {gpu.index}, "", patience, cuda::WgmmaUse::always});
    for (const Job& job : trial_jobs(gpu)) {
      deadline.emplace(Watch{.timeout_seconds = seconds});
      Result result{job, placement};
      examine(result, {}, workers, 1);
      if (result.status != Status::pass) return result.reason;
    }
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return error.what();
  }
  return {};
}

bool reaches_wgmma(const Case& c, cuda::WgmmaUse use, const Gpu& gpu) {
  return any_launch<op::Attend>(c, [&](const op::Attend& attend) {
    return !attend.naively && uses_wgmma(outline_of(c, attend.pairing), use, gpu);
  });
}

bool reaches_wgmma_backward(const Case& c, cuda::WgmmaUse use) {
  return any_launch<op::AttendBackward>(c, [&](const op::AttendBackward& backward) {
    return uses_wgmma_backward(outline_of(c, backward.pairing), use);
  });
}

}  // namespace ringbench
