#include "tool/run/binder.hpp"

#include "tool/plan/layer.hpp"
#include "tool/plan/moves.hpp"
#include "tool/plan/pages.hpp"
#include "tool/plan/seeds.hpp"
#include "tool/problem/document_spans.hpp"

namespace ringbench {

Work Binder::bind(const Operation& operation) {
  return std::visit([this](const auto& o) { return work_of(o); }, operation);
}

const int32_t* Binder::tokens(const Shard& shard) {
  const int32_t*& table = tokens_[shard];
  if (table != nullptr) return table;
  std::vector<int32_t> tokens(shard.size());
  for (size_t row = 0; row < tokens.size(); ++row)
    tokens[row] = static_cast<int32_t>(shard.token(row));
  return table = arena_.table(tokens);
}

const int32_t* Binder::query_positions(const Shard& queries) {
  const int32_t*& table = query_positions_[queries];
  if (table != nullptr) return table;
  std::vector<int32_t> positions;
  for (int64_t b = 0; b < c_.batch; ++b) {
    const QueryPositions position_of(c_, b);
    for (int64_t row = 0; row < queries.size(); ++row)
      positions.push_back(static_cast<int32_t>(position_of(queries.token(row))));
  }
  return table = arena_.table(positions);
}

const Interval* Binder::intervals(const op::Pairing& p) {
  const Interval*& table = intervals_[{p.queries, p.keys}];
  if (table == nullptr) table = arena_.table(intervals_of(visibility_, p.queries, p.keys));
  return table;
}

const Interval* Binder::transposed(const op::Pairing& p) {
  const Interval*& table = transposed_[{p.queries, p.keys}];
  if (table != nullptr) return table;
  return table = arena_.table(
             transpose(intervals_of(visibility_, p.queries, p.keys), c_.batch, p.keys.size()));
}

Block Binder::block(const op::Pairing& p) {
  const auto first = static_cast<int32_t>(p.first_head);
  const auto group = static_cast<int32_t>(c_.group());
  Block block{.q = tensor(p.q),
              .k = tensor(p.kv.k),
              .v = tensor(p.kv.v),
              .intervals = intervals(p),
              .scale = static_cast<float>(c_.scale),
              .heads = {first, first / group, group},
              .modifiers = {static_cast<float>(c_.softcap), floats(p.slopes), dropout_of(c_)},
              .k_scales = floats(p.scales.k),
              .v_scales = floats(p.scales.v)};
  Shard keys = p.keys;
  if (p.paged) {
    const PageTable table = page_table_of(c_, p.keys);
    block.pages = {arena_.table(table.entries), table.per_sequence};
    keys.end = keys.token(block.key_rows());  // a position for every row that the pages have
  }
  if (block.modifiers.any()) {
    block.modifiers.query_positions = query_positions(p.queries);
    block.modifiers.key_positions = tokens(keys);
  }
  return block;
}

Work Binder::work_of(const op::Attend& o) {
  const Attend attend{block(o.pairing), state(o.prior), state(o.result), floats(o.sinks)};
  return o.naively ? Launch(AttendNaively{attend}) : Launch(attend);
}

Work Binder::work_of(const op::AttendBackward& o) {
  return AttendBackward{.block = block(o.pairing),
                        .transposed = transposed(o.pairing),
                        .dout = tensor(o.dout),
                        .lse = floats(o.lse),
                        .delta = floats(o.delta),
                        .dq = tensor(o.dq),
                        .dk = tensor(o.dkv.k),
                        .dv = tensor(o.dkv.v)};
}

Work Binder::work_of(const op::MoveTokens& o) {
  const auto [entry, fresh] = moves_.try_emplace({o.route, o.shard});
  if (fresh) {
    const std::vector<MoveTokens::Move> list = moves_of(c_, o);
    entry->second = {arena_.table(list), list.size()};
  }
  return MoveTokens{tensor(o.target), tensor(o.source), entry->second.data(),
                    std::ssize(entry->second)};
}

Work Binder::work_of(const op::Rotate& o) {
  const float*& angles = angles_[o.positions];
  if (angles == nullptr) angles = arena_.table(rotary_angles(o.positions, c_.head_dim));
  return Rotate{tensor(o.target), angles, o.inverse};
}

Work Binder::work_of(const op::Clear& o) {
  return std::span(static_cast<std::byte*>(arena_.address(o.target)), o.target.bytes());
}

Work Binder::work_of(const op::Copy& o) {
  return Copy{tensor(o.target), tensor(o.source), tensor(o.addend)};
}

Work Binder::work_of(const op::MaxLse& o) {
  Shape shape = o.max_lse.shape;
  shape.dim = o.lses.count / shape.elements();
  return MaxLse{.max_lse = floats(o.max_lse),
                .lses = static_cast<const float*>(arena_.address(o.lses)),
                .shape = shape};
}

Work Binder::work_of(const op::Weigh& o) {
  return Weigh{tensor(o.sums), state(o.partial), floats(o.max_lse)};
}

Work Binder::work_of(const op::Normalize& o) {
  return Normalize{state(o.result), tensor(o.sums), floats(o.max_lse)};
}

Work Binder::work_of(const op::RowDots& o) {
  return RowDots{floats(o.dots), tensor(o.left), tensor(o.right)};
}

Work Binder::work_of(const op::RmsNorm& o) {
  return RmsNorm{tensor(o.target), tensor(o.source), tensor(o.gain), Layer::kEpsilon};
}

Work Binder::work_of(const op::RmsNormBackward& o) {
  return RmsNormBackward{tensor(o.dsource), tensor(o.dtarget), tensor(o.source), tensor(o.gain),
                         Layer::kEpsilon};
}

Work Binder::work_of(const op::Project& o) {
  return Project{tensor(o.target), tensor(o.source), tensor(o.weights), o.transposed};
}

}  // namespace ringbench
