// One launch under test: its memory, what it should write, and the verdict. It knows no device.
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/launch.hpp"

namespace ringbench::test {

// Host memory, aligned to 256 and no larger than it need be, so that checkers catch overruns.
struct Buffer {
  std::unique_ptr<char, void (*)(void*)> data{nullptr, std::free};
  int64_t bytes = 0;
};

// All that a device supplies. The launch points into the buffers: copy them in, run the launch
// (see `relocate`) with its scratch full of NaN, and copy them all back.
using Runner = std::function<void(const Launch& launch, const std::vector<Buffer>& buffers)>;

// The same launch on twins[i], a copy of buffers[i].
Launch relocate(Launch launch, const std::vector<Buffer>& buffers, const std::vector<void*>& twins);

// The same draws on every platform.
class Random {
 public:
  explicit Random(uint64_t seed) : seed_(seed) {}

  int64_t between(int64_t least, int64_t most);
  bool one_in(int64_t n) { return between(1, n) == 1; }
  float normal(float deviation = 1.0F);

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

 private:
  uint64_t seed_;
  int64_t draws_ = 0;
};

// `odd` has gaps between heads, rows and batch rows, and starts at an unaligned address.
enum class Layout { bshd, bhsd, sbhd, odd };

// A true value, and the most by which rounding can take a right kernel away from it.
struct Bounded {
  double value = 0;
  double bound = 0;
};

// Half the distance between neighbouring values, relative to them.
double unit_roundoff(DType dtype);
// Half the distance between subnormals. Where fp32's would be, a kernel may flush to zero.
double least_error(DType dtype);

double element(const Tensor& tensor, int64_t b, int64_t r, int64_t h, int64_t d);
std::vector<double> row_values(const Tensor& tensor, int64_t b, int64_t r, int64_t h);
void fill_row(const Tensor& tensor, int64_t b, int64_t r, int64_t h, float value);
void for_each_row(const Shape& shape, const std::function<void(int64_t, int64_t, int64_t)>& body);

// In a dense [batch, heads, rows] array.
inline int64_t place(const Shape& shape, int64_t b, int64_t r, int64_t h) {
  return (b * shape.heads + h) * shape.rows + r;
}

class Trial {
 public:
  explicit Trial(uint64_t seed) : random(seed) {}

  // All NaN, the gaps too.
  Tensor blank(DType dtype, const Shape& shape, Layout layout);
  Tensor normal(DType dtype, const Shape& shape, Layout layout, float deviation = 1.0F);
  float* blank_floats(int64_t count) { return reinterpret_cast<float*>(allocate(4 * count)); }

  template <class T>
  T* array(const std::vector<T>& values) {
    T* copy = reinterpret_cast<T*>(allocate(values.size() * sizeof(T)));
    std::copy(values.begin(), values.end(), copy);
    return copy;
  }

  // These add the rounding to the output's dtype to the bound. NaN and infinities must match.
  void expect_row(const char* name, const Tensor& tensor, int64_t b, int64_t r, int64_t h,
                  const std::vector<Bounded>& row);
  void expect_float(const char* name, float* array, int64_t index, Bounded expected);
  // For values that the dtype holds exactly.
  void expect_exactly(const char* name, const Tensor& tensor, int64_t b, int64_t r, int64_t h,
                      const std::vector<double>& row);

  // Runs the launch. Returns what was wrong, or nothing if all expectations were met and no other
  // byte changed.
  std::string judge(const Launch& launch, const Runner& run);

  Random random;

 private:
  struct Expectation {
    std::string where;
    void* data;
    DType dtype;
    std::vector<Bounded> values;
  };

  char* allocate(int64_t bytes);
  std::string first_miss() const;

  std::vector<Buffer> buffers_;
  std::vector<Expectation> expectations_;
};

}  // namespace ringbench::test
