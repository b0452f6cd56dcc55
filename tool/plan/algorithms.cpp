#include "tool/plan/algorithms.hpp"

#include <array>

#include "tool/plan/layer.hpp"
#include "tool/plan/pages.hpp"
#include "tool/problem/errors.hpp"

namespace ringbench {

Plan ring_plan(const Case& c);
Plan striped_plan(const Case& c);
Plan tree_plan(const Case& c);
Plan naive_plan(const Case& c);

std::span<const Algorithm> algorithms() {
  using enum Algorithm::Kind;
  static constexpr std::array kTable = {
      Algorithm{"ring", prefill, ring_plan},
      Algorithm{"striped", prefill, striped_plan},
      Algorithm{"tree", decode, tree_plan},
      Algorithm{"naive", baseline, naive_plan},
  };
  return kTable;
}

const Algorithm& algorithm_named(std::string_view name) {
  const auto found = std::ranges::find(algorithms(), name, &Algorithm::name);
  if (found == algorithms().end()) refuse("there is no algorithm {}", quote(name));
  return *found;
}

void settle_group_size(Case& c) { c.ulysses_size = 0; }

std::optional<std::string> obstacle(const Case& c) {
  if (auto reason = contradiction(c)) return reason;
  const Algorithm::Kind kind = algorithm_named(c.algorithm).kind;
  if (kind == Algorithm::Kind::prefill) return {};
  const char* what = kind == Algorithm::Kind::decode ? "decodes" : "is a forward baseline";
  if (c.backward) {
    return text("{} {}, so it has no backward pass; use ring or striped", c.algorithm, what);
  }
  if (c.layer)
    return text("{} {}, so it is not part of the layer; use ring or striped", c.algorithm, what);
  return {};
}

Plan plan_of(const Case& c) {
  const Algorithm& algorithm = algorithm_named(c.algorithm);
  Plan plan = algorithm.plan(c);
  if (c.page_size > 0) plan = with_paged_cache(c, std::move(plan));
  return c.layer ? within_layer(c, std::move(plan)) : plan;
}

}  // namespace ringbench
