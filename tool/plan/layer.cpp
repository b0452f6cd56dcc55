#include "tool/plan/layer.hpp"

#include <cmath>
#include <memory>

namespace ringbench {
namespace {

class LayerSteps {
 public:
  LayerSteps(Case c, Plan attention) : c_(std::move(c)), attention_(std::move(attention)) {}

  Ports ports(int rank) const {
    const Shard shard = whole() ? Shard::whole(c_.seq_len) : attention_.queries(rank);
    const auto port = [&](TensorId tensor, std::string_view buffer) {
      return Port{tensor, tokens({buffer}, shard, c_.layer.dim), shard};
    };
    Ports ports{{port(TensorId::x, "x")}, {port(TensorId::out, "y")}};
    for (const TensorId tensor : {TensorId::norm_gain, TensorId::w_qkv, TensorId::w_out}) {
      const View view = whole_view(c_, tensor);
      ports.inputs.push_back({tensor, view, Shard::whole(view.shape.rows)});
    }
    for (const Port& inner : attention_.ports(rank).inputs) {
      if (is_per_head(inner.tensor)) ports.inputs.push_back(inner);
    }
    if (c_.backward) {
      ports.inputs.push_back(port(TensorId::dout, "dy"));
      ports.outputs.push_back(port(TensorId::dx, "dx"));
    }
    return ports;
  }

  // From the tokens to Q, K and V, and from the output's gradient to the attention's.
  Step before(int rank) const {
    const Tensors t = tensors(rank);
    Step step;
    const View x = take(step, "x", rank);
    const View normed = tokens({"normed"}, t.queries, c_.layer.dim);
    step.operations.emplace_back(op::RmsNorm{normed, x, gain()});
    step.operations.emplace_back(op::Project{flat(t.q, qkv_width()), normed, w_qkv()});
    rotate(step, t, t.q, t.kv.k, false);
    if (c_.backward) {
      const View dy = take(step, "dy", rank);
      step.operations.emplace_back(op::Project{flat(t.dout, out_width()), dy, w_out(), true});
    }
    return step;
  }

  Step after(int rank) const {
    const Tensors t = tensors(rank);
    Step step;
    step.operations.emplace_back(
        op::Project{local("y", rank), flat(t.result.out, out_width()), w_out()});
    if (!c_.backward) return step;
    const View dnormed = tokens({"normed"}, t.queries, c_.layer.dim);
    rotate(step, t, t.dq, t.dkv.k, true);
    step.operations.emplace_back(op::Project{dnormed, flat(t.dq, qkv_width()), w_qkv(), true});
    step.operations.emplace_back(
        op::RmsNormBackward{local("dx", rank), dnormed, local("x", rank), gain()});
    return step;
  }

  // With auto_shard_seq, every rank sends its rows to every other and puts all in token order.
  bool whole() const { return c_.layer.auto_shard_seq && c_.ranks > 1; }

  Step gather(int rank) const {
    Step step;
    for (const std::string_view name : results()) {
      for (int peer = 0; peer < c_.ranks; ++peer) {
        if (peer == rank) continue;
        step.send(peer, local(name, rank).span());
        step.receive(peer, local(name, peer).span());
      }
    }
    return step;
  }

  Step reorder() const {
    Step step;
    for (const std::string_view name : results()) {
      for (int peer = 0; peer < c_.ranks; ++peer) {
        step.operations.emplace_back(op::MoveTokens{sequence(name), local(name, peer),
                                                    op::MoveTokens::Route::place,
                                                    attention_.queries(peer)});
      }
    }
    return step;
  }

 private:
  Tensors tensors(int rank) const {
    return tensors_of(c_, attention_.queries(rank), attention_.keys(rank));
  }
  std::vector<std::string_view> results() const {
    return c_.backward ? std::vector<std::string_view>{"y", "dx"}
                       : std::vector<std::string_view>{"y"};
  }

  View gain() const { return whole_view(c_, TensorId::norm_gain); }
  View w_qkv() const { return whole_view(c_, TensorId::w_qkv); }
  View w_out() const { return whole_view(c_, TensorId::w_out); }
  int64_t qkv_width() const { return w_qkv().shape.rows; }
  int64_t out_width() const { return w_out().shape.dim; }

  View tokens(Buffer buffer, const Shard& shard, int64_t width) const {
    return dense_view(buffer, c_.dtype, {c_.batch, shard.size(), 1, width});
  }
  static View flat(const View& heads, int64_t width) {
    return dense_view(heads.buffer, heads.dtype, {heads.shape.batch, heads.shape.rows, 1, width});
  }
  View sequence(std::string_view name) const {
    return tokens({name}, Shard::whole(c_.seq_len), c_.layer.dim);
  }
  // A rank's rows of a tensor: the port itself, or a slot beside a port that is a whole sequence.
  View local(std::string_view name, int rank) const {
    return tokens({name, whole() ? rank + 1 : 0}, attention_.queries(rank), c_.layer.dim);
  }

  View take(Step& step, std::string_view name, int rank) const {
    const View rows = local(name, rank);
    if (whole()) {
      step.operations.emplace_back(op::MoveTokens{
          rows, sequence(name), op::MoveTokens::Route::select, attention_.queries(rank)});
    }
    return rows;
  }

  void rotate(Step& step, const Tensors& t, const View& q, const View& k, bool inverse) const {
    if (!c_.layer.rotary) return;
    for (const View& view : {q, k})
      step.operations.emplace_back(op::Rotate{view, t.queries, inverse});
  }

  Case c_;
  Plan attention_;
};

}  // namespace

Plan within_layer(const Case& c, Plan attention) {
  const auto layer = std::make_shared<const LayerSteps>(c, attention);
  Plan plan = std::move(attention);
  plan.ports = [layer](int rank) { return layer->ports(rank); };
  prepend_step(plan, [layer](int rank) { return layer->before(rank); });
  append_step(plan, [layer](int rank) { return layer->after(rank); });
  if (layer->whole()) {
    plan.replicated = true;
    append_step(plan, [layer](int rank) { return layer->gather(rank); });
    append_step(plan, [layer](int) { return layer->reorder(); });
  }
  return plan;
}

std::vector<float> rotary_angles(const Shard& positions, int64_t head_dim) {
  const int64_t pairs = head_dim / 2;
  std::vector<float> table(positions.size() * head_dim);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double rate = std::pow(Layer::kRotaryBase, -static_cast<double>(pair) / pairs);
    for (int64_t row = 0; row < positions.size(); ++row) {
      const double angle = rate * static_cast<double>(positions.token(row));
      table[row * head_dim + 2 * pair] = static_cast<float>(std::cos(angle));
      table[row * head_dim + 2 * pair + 1] = static_cast<float>(std::sin(angle));
    }
  }
  return table;
}

}  // namespace ringbench
