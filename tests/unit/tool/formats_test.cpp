#include <gtest/gtest.h>

#include "tool/base/text.hpp"
#include "tool/formats/tensors/stored_tensor.hpp"
#include "tool/problem/dtypes.hpp"

namespace ringbench {
namespace {

// A tab, an escape, an accented letter, a control beyond ASCII, a stray byte and half a character.
constexpr std::string_view kAwkward = "a\t\x1b\xc3\xa9\xc2\x9b\xff\xe2\x80";

TEST(EscapeText, CanLeaveAllButTheAsciiControls) {
  EXPECT_EQ(escape_text(kAwkward, Escape::ascii_controls),
            "a\\x09\\x1b\xc3\xa9\xc2\x9b\xff\xe2\x80");
}

TEST(EscapeText, CanGiveValidUtf8WithoutControls) {
  EXPECT_EQ(escape_text(kAwkward, Escape::unprintable), "a \\x1b\xc3\xa9\\u009b\\xff\\xe2\\x80");
}

TEST(Stored, HoldsEveryDtype) {
  for (const auto& row : kDTypes) {
    EXPECT_EQ(dtype_of(stored_as(row.dtype)), row.dtype);
    EXPECT_EQ(stored_bytes(stored_as(row.dtype)), static_cast<uint64_t>(size_of(row.dtype)));
  }
  EXPECT_FALSE(dtype_of(Stored::fp64));
}

}  // namespace
}  // namespace ringbench
