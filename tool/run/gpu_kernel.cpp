#include "tool/run/gpu_kernel.hpp"

#include "tool/plan/algorithms.hpp"
#include "tool/run/children.hpp"
#include "tool/run/examiner.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {
namespace {

constexpr double kDeadlineSeconds = 20;

// Each ends in padding, which holds NaN.
Case padded_case(DType dtype, int64_t dim, int64_t tokens, int64_t heads) {
  return {.seq_len = tokens + 3,
          .query_len = tokens + 3,
          .heads = heads,
          .head_dim = dim,
          .value_dim = dim,
          .dtype = dtype,
          .mask = Mask::padding_causal,
          .lengths = {tokens},
          .scale = 0.125};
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

}  // namespace

std::optional<std::string> try_wgmma(const Gpu& gpu, double timeout_seconds) {
  // Starting CUDA can take long and shows no progress, so the deadline runs from after that.
  const double patience = std::max(timeout_seconds, 60.0);
  const double seconds = std::min(timeout_seconds, kDeadlineSeconds);
  std::optional<Stall> deadline;
  const auto tick = [&] {
    if (deadline && deadline->timed_out()) fail("it did not finish within {} s", seconds);
  };
  const Placement placement{.device = DeviceKind::cuda, .kernel = kWgmmaKernel};
  try {
    Workers workers(start_children(1, patience, [](Spawn&) {}), patience, tick);
    workers.ask(request::Start{placement, {gpu.index}, "", patience, cuda::WgmmaUse::always});
    deadline.emplace(Watch{.timeout_seconds = seconds});
    // One goes round the stages several times, and the other has more tasks than there are blocks.
    for (const Case& c : {padded_case(DType::bf16, 128, 600, 1),
                          padded_case(DType::fp16, 64, 130, gpu.multiprocessors / 2 + 1)}) {
      Result result{{c}, placement};
      examine(result, {}, workers, 1);
      if (result.status != Status::pass) return result.reason;
    }
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return error.what();
  }
  return {};
}

bool reaches_wgmma(const Case& c, cuda::WgmmaUse use, const Gpu& gpu) {
  // Features and dims rule most cases out with no walk through every step of every rank.
  const View keys{.shape = {1, c.seq_len, 1, std::max(c.head_dim, c.value_dim)}};
  const Block ample = outline_of(c, {.q = {.shape = {1, kMaxLength, 1, 1}}, .kv = {keys, keys}});
  if (!uses_wgmma(ample, use, gpu)) return false;
  const Plan plan = plan_of(c);
  for (int64_t index = 0; index < plan.steps; ++index) {
    for (int rank = 0; rank < plan.ranks; ++rank) {
      const Step step = plan.step(rank, index);
      for (const Operation& operation : step.operations) {
        const auto* attend = std::get_if<op::Attend>(&operation);
        if (attend == nullptr || attend->naively) continue;
        if (uses_wgmma(outline_of(c, attend->pairing), use, gpu)) return true;
      }
    }
  }
  return false;
}

}  // namespace ringbench
