// The layer's projections, on attention's product: tokens are the left factor, and outputs lie
// across the lanes. A task is a block of the target, summed over the inputs a slice at a time.
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/factors.hpp"

namespace ringbench::cpu {
namespace {

constexpr int64_t kTokens = 256;
constexpr int64_t kOutputs = 192;  // a whole number of every set's panels
constexpr int64_t kInputs = 128;

// A dense tensor, seen as a matrix with a token to a row.
struct Dense {
  explicit Dense(const Tensor& tensor)
      : tensor(tensor),
        rows{0, tensor.shape.batch * tensor.shape.rows},
        columns{0, tensor.shape.heads * tensor.shape.dim} {}

  char* at(int64_t row, int64_t column) const {
    return static_cast<char*>(tensor.data) + (row * columns.last + column) * size_of(tensor.dtype);
  }

  const Tensor& tensor;
  Range rows;
  Range columns;
};

class ProjectWorker {
 public:
  ProjectWorker(Arena& arena, const Project& project, const InstructionSet& set)
      : project_(project),
        set_(set),
        multiply_(set, project.source.dtype),
        sums_(arena.spaced(kTokens, kOutputs)),
        tokens_(arena.spaced(kTokens, kInputs)),
        weights_(arena.spaced(kInputs, kOutputs)),
        staging_(arena.spaced(kOutputs, kInputs)) {}

  void project(Range tokens, Range outputs) {
    const Dense source(project_.source);
    const Dense target(project_.target);
    const Matrix sums = sums_.corner(tokens.size(), round_up(outputs.size(), set_.lanes));
    sums.clear();
    for (int64_t slice = 0; slice < source.columns.tiles(kInputs).last; ++slice) {
      const Range inputs = source.columns.tile(slice, kInputs);
      const Matrix left = multiply_.pack_along(load(source, tokens, inputs, tokens_), tokens_);
      multiply_({sums, upright(left), load_weights(inputs, outputs), 1.0F, kKeepAll.data()});
    }
    for (int64_t r = 0; r < tokens.size(); ++r) {
      set_.narrow(sums.row(r), outputs.size(), target.tensor.dtype,
                  target.at(tokens.first + r, outputs.first));
    }
  }

 private:
  // Rows past the matrix's end are zeros.
  Matrix load(const Dense& from, Range rows, Range columns, const Matrix& storage) const {
    std::array<const char*, kTokens> starts;
    for (int64_t r = rows.first; r < rows.last; ++r) {
      starts[r - rows.first] = r < from.rows.last ? from.at(r, columns.first) : nullptr;
    }
    return gather(set_, starts.data(), rows.size(), from.tensor.dtype, columns.size(), storage);
  }

  // As [inputs, outputs].
  Matrix load_weights(Range inputs, Range outputs) const {
    const Dense weights(project_.weights);
    if (project_.transposed) {
      return multiply_.pack_down(load(weights, inputs, outputs, weights_), weights_);
    }
    const Range rows{outputs.first, round_up(outputs.last, set_.lanes)};
    const Matrix packed = multiply_.pack_along(load(weights, rows, inputs, staging_), staging_);
    const int64_t depth = multiply_.words(inputs.size());
    set_.transpose(packed.corner(rows.size(), depth), weights_);
    return weights_.corner(depth, rows.size());
  }

  const Project& project_;
  const InstructionSet& set_;
  Multiplier multiply_;
  Matrix sums_;
  Matrix tokens_;
  Matrix weights_;
  Matrix staging_;
};

}  // namespace

int64_t scratch_for(const Project& project, const Context& context) {
  return bytes_to_construct<Workspaces<ProjectWorker>>(context.threads, project, *context.set);
}

void execute(const Project& project, const Context& context) {
  Arena all(context.scratch);
  const Workspaces<ProjectWorker> workspaces(all, context.threads, project, *context.set);
  const Dense target(project.target);
  const int64_t across = target.columns.tiles(kOutputs).last;
  parallel_for(context, target.rows.tiles(kTokens).last * across, [&](int64_t task, int thread) {
    Arena arena = workspaces.of(thread);
    ProjectWorker(arena, project, *context.set)
        .project(target.rows.tile(task / across, kTokens),
                 target.columns.tile(task % across, kOutputs));
  });
}

}  // namespace ringbench::cpu
