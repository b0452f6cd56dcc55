// Scratch memory and threads.
#pragma once

#include <functional>

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/matrix.hpp"
#include "kernels/cpu/prefetcher.hpp"

namespace ringbench::cpu {

// Deals out scratch memory. Over null it only counts, so the constructor that lays out a kernel's
// scratch is also what sizes it.
class Arena {
 public:
  explicit Arena(void* base = nullptr) : base_(static_cast<char*>(base)) {}

  template <class T>
  T* take(int64_t count) {
    char* start = base_ != nullptr ? base_ + used_ : nullptr;
    used_ += round_up(count * sizeof(T), kCacheLine);
    return reinterpret_cast<T*>(start);
  }

  // Without gaps, for a matrix that is read in the order in which it lies.
  Matrix dense(int64_t rows, int64_t columns) {
    return {take<float>(rows * columns), rows, columns, columns};
  }

  // Rows lie an odd number of cache lines apart, so a walk down a column uses every cache set.
  Matrix spaced(int64_t rows, int64_t columns) {
    return dense(rows, (ceil_div(columns, kLineWords) | 1) * kLineWords).corner(rows, columns);
  }

  int64_t used() const { return used_; }

 private:
  char* base_;
  int64_t used_ = 0;
};

// The scratch that T(arena, arguments...) takes.
template <class T, class... Arguments>
int64_t bytes_to_construct(const Arguments&... arguments) {
  Arena counter;
  [[maybe_unused]] const T sample(counter, arguments...);
  return counter.used();
}

// Room for each thread to construct a Worker(arena, arguments...).
template <class Worker>
class Workspaces {
 public:
  template <class... Arguments>
  Workspaces(Arena& arena, int threads, const Arguments&... arguments)
      : each_(bytes_to_construct<Worker>(arguments...)), base_(arena.take<char>(threads * each_)) {}

  Arena of(int thread) const { return Arena(base_ + thread * each_); }

 private:
  int64_t each_;
  char* base_;
};

// With this many tasks, threads that take them as they come free finish at about the same time.
inline int64_t tasks_to_balance(const Context& context) {
  return context.threads == 1 ? 1 : 4 * context.threads;
}

void advance_progress(const Context& context);

void run_tasks(const Context& context, int64_t count,
               const std::function<void(int64_t task, int thread)>& body);

// Calls body(task, thread) for each task. Threads take them in order, as they come free.
template <class Body>
void parallel_for(const Context& context, int64_t count, const Body& body) {
  run_tasks(context, count, std::cref(body));  // a std::function never allocates for a reference
}

// Calls body(batch, row, head) for each row of a tensor, in tasks that are worth a thread.
template <class Body>
void parallel_rows(const Context& context, const Shape& shape, const Body& body) {
  constexpr int64_t kTaskElements = 1 << 16;
  if (shape.elements() == 0) return;
  const Range tokens{0, shape.batch * shape.rows};
  const int64_t per_task = ceil_div(kTaskElements, shape.heads * shape.dim);
  parallel_for(context, tokens.tiles(per_task).last, [&](int64_t task, int /*thread*/) {
    const Range mine = tokens.tile(task, per_task);
    for (int64_t token = mine.first; token < mine.last; ++token) {
      for (int64_t head = 0; head < shape.heads; ++head) {
        body(token / shape.rows, token % shape.rows, head);
      }
    }
  });
}

// While one lives, this thread's subnormal results are zero. Peaked scores make many, and some
// processors take a hundred cycles over each.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace ringbench::cpu
