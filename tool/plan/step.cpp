#include "tool/plan/step.hpp"

#include <functional>

namespace ringbench {
namespace {

std::vector<Span> spans(std::initializer_list<std::reference_wrapper<const View>> views) {
  std::vector<Span> present;
  present.reserve(views.size());
  for (const View& view : views) {
    if (view) present.push_back(view.span());
  }
  return present;
}

Accesses touch(const op::Attend& o) {
  const op::Pairing& p = o.pairing;
  return {spans({p.q, p.kv.k, p.kv.v, p.slopes, p.scales.k, p.scales.v, o.prior.out, o.prior.lse,
                 o.sinks}),
          spans({o.result.out, o.result.lse})};
}

Accesses touch(const op::AttendBackward& o) {
  const op::Pairing& p = o.pairing;
  return {spans({p.q, p.kv.k, p.kv.v, p.slopes, o.dout, o.lse, o.delta, o.dq, o.dkv.k, o.dkv.v}),
          spans({o.dq, o.dkv.k, o.dkv.v})};
}

Accesses touch(const op::Clear& o) { return {{}, {o.target}}; }
Accesses touch(const op::Copy& o) { return {spans({o.source, o.addend}), spans({o.target})}; }
Accesses touch(const op::MoveTokens& o) { return {spans({o.source}), spans({o.target})}; }
Accesses touch(const op::MaxLse& o) { return {{o.lses}, spans({o.max_lse})}; }
Accesses touch(const op::Weigh& o) {
  return {spans({o.partial.out, o.partial.lse, o.max_lse}), spans({o.sums})};
}
Accesses touch(const op::Normalize& o) {
  return {spans({o.sums, o.max_lse}), spans({o.result.out, o.result.lse})};
}
Accesses touch(const op::RowDots& o) { return {spans({o.left, o.right}), spans({o.dots})}; }
Accesses touch(const op::RmsNorm& o) { return {spans({o.source, o.gain}), spans({o.target})}; }
Accesses touch(const op::RmsNormBackward& o) {
  return {spans({o.dtarget, o.source, o.gain}), spans({o.dsource})};
}
Accesses touch(const op::Project& o) { return {spans({o.source, o.weights}), spans({o.target})}; }
Accesses touch(const op::Rotate& o) { return {spans({o.target}), spans({o.target})}; }

}  // namespace

void add_copies(Step& step, const KeyValues& target, const KeyValues& source) {
  step.operations.emplace_back(op::Copy{target.k, source.k});
  if (!source.latent) step.operations.emplace_back(op::Copy{target.v, source.v});
}

Accesses accesses_of(const Operation& operation) {
  return std::visit([](const auto& o) { return touch(o); }, operation);
}

}  // namespace ringbench
