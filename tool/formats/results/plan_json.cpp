#include "tool/formats/results/plan_json.hpp"

#include "tool/formats/json_builder.hpp"
#include "tool/formats/results/case_json.hpp"
#include "tool/formats/results/result_json.hpp"

namespace ringbench {
namespace {

// An integer wherever a double holds one exactly.
Json count(double value) {
  return value <= 0x1p53 ? Json(static_cast<int64_t>(value)) : Json(value);
}

Json step_json(const StepCost& step) {
  return object({{"pairs", count(step.pairs)},
                 {"backward_pairs", count(step.backward_pairs)},
                 {"sent_bytes", count(step.sent_bytes)},
                 {"received_bytes", count(step.received_bytes)},
                 {"exposed_bytes", count(step.exposed_bytes)},
                 {"live_bytes", count(step.live_bytes)}});
}

Json rank_json(const RankOutline& rank) {
  const auto& cost = rank.cost;
  const StepCost total = cost ? total_of(cost->steps) : StepCost{};
  const auto if_walked = [&](double value) { return cost ? count(value) : Json(); };
  return object({{"queries", rank.queries},
                 {"keys", rank.keys},
                 {"first_head", rank.heads.first},
                 {"heads", rank.heads.size()},
                 {"pairs", count(rank.pairs)},
                 {"sent_bytes", if_walked(total.sent_bytes)},
                 {"received_bytes", if_walked(total.received_bytes)},
                 {"exposed_bytes", if_walked(total.exposed_bytes)},
                 {"turn_balance", rank.turn_balance},
                 {"memory_bytes", if_walked(cost ? cost->memory_bytes : 0)},
                 {"steps", cost ? list(cost->steps, step_json) : Json()}});
}

Json outline_json(const Outline& outline) {
  const auto if_planned = [&](auto value) {
    return outline.why_unsupported ? Json() : Json(value);
  };
  return object({{"case", case_json(outline.c)},
                 {"reason", outline.why_unsupported},
                 {"steps", if_planned(outline.steps)},
                 {"busiest_rank", if_planned(outline.busiest)},
                 {"balance", if_planned(outline.balance)},
                 {"efficiency_ceiling", if_planned(outline.ceiling)},
                 {"backward_turns", list(outline.turns, [](int64_t index) { return Json(index); })},
                 {"turn_balance", outline.turn_balance},
                 {"ranks", list(outline.ranks, rank_json)}});
}

}  // namespace

std::string plan_json(const std::vector<Outline>& outlines) {
  Json json = object({{"schema", kResultSchema}, {"command", "plan"}, {"complete", true}});
  json["plans"] = list(outlines, outline_json);
  return dump_json(json, 1) + "\n";
}

}  // namespace ringbench
