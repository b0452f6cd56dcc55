#include "tool/formats/results/plan_json.hpp"

#include "tool/formats/json_builder.hpp"
#include "tool/formats/results/case_json.hpp"
#include "tool/formats/results/result_json.hpp"

namespace ringbench {
namespace {

// A count is written as an integer as long as a double holds it exactly.
Json count_json(double value) {
  if (value <= 0x1p53) return static_cast<int64_t>(value);
  return value;
}

Json step_json(const StepCost& step) {
  return object({{"pairs", count_json(step.pairs)},
                 {"backward_pairs", count_json(step.backward_pairs)},
                 {"sent_bytes", count_json(step.sent_bytes)},
                 {"received_bytes", count_json(step.received_bytes)},
                 {"exposed_bytes", count_json(step.exposed_bytes)},
                 {"live_bytes", count_json(step.live_bytes)}});
}

Json rank_json(const RankOutline& rank) {
  // Among very many ranks only a few have a cost, and for the others these stay null.
  Json sent_bytes, received_bytes, exposed_bytes, memory_bytes, steps;
  if (rank.cost) {
    const StepCost total = total_of(rank.cost->steps);
    sent_bytes = count_json(total.sent_bytes);
    received_bytes = count_json(total.received_bytes);
    exposed_bytes = count_json(total.exposed_bytes);
    memory_bytes = count_json(rank.cost->memory_bytes);
    steps = list(rank.cost->steps, step_json);
  }
  return object({{"queries", rank.queries},
                 {"keys", rank.keys},
                 {"first_own_head", rank.own_heads.first},
                 {"own_heads", rank.own_heads.size()},
                 {"first_head", rank.heads.first},
                 {"heads", rank.heads.size()},
                 {"pairs", count_json(rank.pairs)},
                 {"sent_bytes", sent_bytes},
                 {"received_bytes", received_bytes},
                 {"exposed_bytes", exposed_bytes},
                 {"turn_balance", rank.turn_balance},
                 {"memory_bytes", memory_bytes},
                 {"steps", steps}});
}

Json outline_json(const Outline& outline) {
  const auto if_planned = [&](Json value) -> Json {
    if (outline.why_unsupported) return {};
    return value;
  };
  return object({{"case", case_json(outline.c)},
                 {"reason", outline.why_unsupported},
                 {"steps", if_planned(outline.steps)},
                 {"busiest_rank", if_planned(outline.busiest)},
                 {"balance", if_planned(outline.balance)},
                 {"efficiency_ceiling", if_planned(outline.ceiling)},
                 {"backward_turns", outline.turns},
                 {"turn_balance", outline.turn_balance},
                 {"ranks", list(outline.ranks, rank_json)}});
}

}  // namespace

std::string plan_json(const std::vector<Outline>& outlines) {
  const Json json = object({{"schema", kResultSchema},
                            {"command", "plan"},
                            {"complete", true},
                            {"plans", list(outlines, outline_json)}});
  return dump_json_file(json);
}

}  // namespace ringbench
