// These faults misread how keys and values are stored: in fp8 with scales, or with V inside K.
#include "tool/verify/faults/edits.hpp"

namespace ringbench::edit {
namespace {

// Applies `change` to every call that sees a key. Returns whether there is one.
bool change_pairings(EditablePlan& plan, const std::function<void(op::Pairing&)>& change) {
  bool changed = false;
  for (op::Attend* attend : plan.all<op::Attend>()) {
    if (plan.pairs(attend->pairing) == 0) continue;
    change(attend->pairing);
    changed = true;
  }
  return changed;
}

// Gives every KV head the one number that `source` repeats. Kernels need it as a dense array.
bool set_scale(EditablePlan& plan, View KvScales::* scale, const View& source) {
  const View repeated = scratch_like({"repeated_scale"}, source);
  Operations& first = plan.steps.front().operations;
  first.insert(first.begin(), op::Copy{.target = repeated, .source = source});
  return change_pairings(plan, [&](op::Pairing& pairing) {
    pairing.scales.*scale = repeated.heads({0, pairing.kv.k.shape.heads});
  });
}

bool forget_scale(EditablePlan& plan, View KvScales::* scale) {
  if (!plan.c.has_fp8_kv()) return false;
  return set_scale(plan, scale, plan.filled(shape_of(plan.c, TensorId::k_scale), 1));
}

bool has_rotary_columns(const Case& c) { return c.latent && c.value_dim < c.head_dim; }

}  // namespace

bool forget_k_scale(EditablePlan& plan) { return forget_scale(plan, &KvScales::k); }
bool forget_v_scale(EditablePlan& plan) { return forget_scale(plan, &KvScales::v); }

bool swap_scales(EditablePlan& plan) {
  if (!plan.c.has_fp8_kv() || plan.c.latent) return false;
  return change_pairings(plan, [](op::Pairing& p) { std::swap(p.scales.k, p.scales.v); });
}

bool first_head_scale(EditablePlan& plan) {
  if (!plan.c.has_fp8_kv() || plan.c.kv_heads == 1) return false;
  View first = view_of(plan.ports.inputs, TensorId::k_scale);
  first.strides.head = 0;
  return set_scale(plan, &KvScales::k, first);
}

bool latent_last_columns(EditablePlan& plan) {
  if (!has_rotary_columns(plan.c)) return false;
  return change_pairings(
      plan, [](op::Pairing& p) { p.kv.v.offset += p.kv.k.shape.dim - p.kv.v.shape.dim; });
}

bool latent_no_rotary(EditablePlan& plan) {
  if (!has_rotary_columns(plan.c)) return false;
  return change_pairings(
      plan, [](op::Pairing& p) { p.q.shape.dim = p.kv.k.shape.dim = p.kv.v.shape.dim; });
}

}  // namespace ringbench::edit
