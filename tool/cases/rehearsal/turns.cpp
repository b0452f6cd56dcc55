#include "tool/cases/rehearsal/turns.hpp"

#include "tool/cases/rehearsal/rehearsal_plan.hpp"
#include "tool/cases/worker/rank_runner.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// The first run on new buffers is slower by a fixed amount, which matters only in a short run. So a
// short one is a warm-up, and a long one counts.
constexpr double kLongestWarmUpMs = 20;

class NoTransport final : public Transport {
 public:
  void exchange(const std::vector<Message>& /*group*/) override {}
};

Turn take_turn(RankRunner& runner, const Plan& plan, Device& device, int64_t runs) {
  Turn turn{.bytes = runner.bytes()};
  runner.fill_for_timing();
  for (bool first = true; std::ssize(turn.step_ms) < runs; first = false) {
    std::vector<double> step_ms(plan.steps);
    double total_ms = 0;
    for (const Activity& activity : runner.trace(Part::both)) {
      const auto step = original_step(activity.step);
      if (!step || activity.transfer) continue;
      step_ms[*step] = activity.end_ms - activity.begin_ms;
      total_ms += step_ms[*step];
    }
    if (first && total_ms < kLongestWarmUpMs) continue;
    turn.step_ms.push_back(std::move(step_ms));
    // A trace does not say whether the device was throttled, so its clock is read once more.
    if (device.stop_clock().throttled) ++turn.throttled_runs;
  }
  return turn;
}

std::string first_bad_output(RankRunner& runner) {
  for (const Observed& output : runner.observe(false)) {
    if (output.bad_rows > 0) return std::string(name_of(output.tensor));
  }
  return "";
}

}  // namespace

std::vector<Turn> take_turns(const Job& job, Device& device, int64_t runs, bool scan_outputs) {
  const Plan plan = plan_of(job.c);
  const Plan alone = with_random_arrivals(job.c, plan);
  const Sample no_rows{.complete = true};
  NoTransport transport;
  std::vector<Turn> turns;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    RankRunner runner(job, alone, no_rows, {rank, plan.ranks, device, transport});
    Turn& turn = turns.emplace_back(take_turn(runner, plan, device, runs));
    if (scan_outputs) turn.bad_output = first_bad_output(runner);
  }
  return turns;
}

}  // namespace ringbench
