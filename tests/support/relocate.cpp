#include <stdexcept>

#include "tests/support/trial.hpp"

namespace ringbench::test {
namespace {

// Visits every pointer of a launch.
struct Relocator {
  const std::vector<Buffer>& buffers;
  const std::vector<void*>& twins;

  template <class T>
  void operator()(T*& pointer) const {
    if (pointer == nullptr) return;
    for (size_t i = 0; i < buffers.size(); ++i) {
      const int64_t offset =
          reinterpret_cast<intptr_t>(pointer) - reinterpret_cast<intptr_t>(buffers[i].data.get());
      if (offset < 0 || offset >= buffers[i].bytes) continue;
      pointer = reinterpret_cast<T*>(static_cast<char*>(twins[i]) + offset);
      return;
    }
    throw std::logic_error("a launch points outside its trial's buffers");
  }

  template <class... Fields>
  void each(Fields&... fields) const {
    ((*this)(fields), ...);
  }

  void operator()(Tensor& x) const { each(x.data); }
  void operator()(State& x) const { each(x.out, x.lse); }
  void operator()(Modifiers& x) const { each(x.slopes, x.query_positions, x.key_positions); }
  void operator()(Block& x) const {
    each(x.q, x.k, x.v, x.intervals, x.modifiers, x.pages.table, x.k_scales, x.v_scales);
  }
  void operator()(Attend& x) const { each(x.block, x.prior, x.result, x.sinks); }
  void operator()(AttendNaively& x) const { each(x.attend); }
  void operator()(AttendBackward& x) const {
    each(x.block, x.transposed, x.dout, x.lse, x.delta, x.dq, x.dk, x.dv);
  }
  void operator()(Generate& x) const { each(x.target, x.positions, x.real_rows); }
  void operator()(Copy& x) const { each(x.target, x.source, x.addend); }
  void operator()(MoveTokens& x) const { each(x.target, x.source, x.moves); }
  void operator()(MaxLse& x) const { each(x.max_lse, x.lses); }
  void operator()(Weigh& x) const { each(x.sums, x.partial, x.max_lse); }
  void operator()(Normalize& x) const { each(x.result, x.sums, x.max_lse); }
  void operator()(RowDots& x) const { each(x.dots, x.left, x.right); }
  void operator()(RmsNorm& x) const { each(x.target, x.source, x.gain); }
  void operator()(RmsNormBackward& x) const { each(x.dsource, x.dtarget, x.source, x.gain); }
  void operator()(Project& x) const { each(x.target, x.source, x.weights); }
  void operator()(Rotate& x) const { each(x.target, x.angles); }
};

}  // namespace

Launch relocate(Launch launch, const std::vector<Buffer>& buffers,
                const std::vector<void*>& twins) {
  std::visit(Relocator{buffers, twins}, launch);
  return launch;
}

}  // namespace ringbench::test
