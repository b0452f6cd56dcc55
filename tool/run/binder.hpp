// Turns a plan's operations into kernel launches: views become addresses, and shards become tables
// of intervals and positions. This is the only place where anything is expanded into rows.
#pragma once

#include "kernels/launch.hpp"
#include "tool/plan/plan.hpp"
#include "tool/run/arena.hpp"

namespace ringbench {

// A launch, or memory to be zeroed.
using Work = std::variant<Launch, std::span<std::byte>>;

class Binder {
 public:
  Binder(const Case& c, const Visibility& visibility, Arena& arena)
      : c_(c), visibility_(visibility), arena_(arena) {}

  Work bind(const Operation& operation);

  // A table on the device that holds the token of each of the shard's rows.
  const int32_t* tokens(const Shard& shard);

 private:
  Work work_of(const op::Attend& o);
  Work work_of(const op::AttendBackward& o);
  Work work_of(const op::Clear& o);
  Work work_of(const op::Copy& o);
  Work work_of(const op::MoveTokens& o);
  Work work_of(const op::MaxLse& o);
  Work work_of(const op::Weigh& o);
  Work work_of(const op::Normalize& o);
  Work work_of(const op::RowDots& o);
  Work work_of(const op::RmsNorm& o);
  Work work_of(const op::RmsNormBackward& o);
  Work work_of(const op::Project& o);
  Work work_of(const op::Rotate& o);

  Block block(const op::Pairing& pairing);
  const Interval* intervals(const op::Pairing& pairing);
  const Interval* transposed(const op::Pairing& pairing);
  const int32_t* query_positions(const Shard& queries);
  Tensor tensor(const View& view) const { return arena_.tensor(view); }
  float* floats(const View& view) const { return static_cast<float*>(tensor(view).data); }
  State state(const StateView& view) const { return {tensor(view.out), floats(view.lse)}; }

  const Case& c_;
  const Visibility& visibility_;
  Arena& arena_;
  std::map<Shard, const int32_t*> tokens_, query_positions_;
  std::map<Shard, const float*> angles_;
  std::map<std::pair<Shard, Shard>, const Interval*> intervals_, transposed_;
  std::map<std::pair<op::MoveTokens::Route, Shard>, std::span<const MoveTokens::Move>> moves_;
};

}  // namespace ringbench
