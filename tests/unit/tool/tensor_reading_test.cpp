// What reading tensors does when pages vanish, memory is short or the user interrupts it.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tool/formats/mapped_file.hpp"
#include "tool/formats/tensors/file_range.hpp"
#include "tool/problem/errors.hpp"

namespace ringbench {
namespace {

using namespace std::string_view_literals;

// One deflate block that holds its nine bytes as they are.
const ZipMember kNineDigits = {.name = "q.npy",
                               .label = "'q.npy' in 't.npz'",
                               .packed =
                                   "\x01\x09\x00\xf6\xff"
                                   "123456789"sv,
                               .size = 9,
                               .checksum = 0xcbf43926,
                               .deflated = true};

std::string refusal_from(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == ExitCode::bad_input) return error.what();
  }
  return "";
}

TEST(MappedFile, ReadsZerosWhereItWasTruncatedAndIsThenRefused) {
  const std::string path = testing::TempDir() + "ringbench-mapped-" + std::to_string(getpid());
  constexpr int64_t kBytes = 1 << 20;
  std::ofstream(path) << std::string(kBytes, 'x');
  const MappedFile file(path);
  EXPECT_EQ(refusal_from([&] { file.require_same_stamp(); }), "");
  std::filesystem::resize_file(path, 0);
  EXPECT_EQ(std::ranges::count(file.bytes(), '\0'), kBytes);
  EXPECT_NE(refusal_from([&] { file.require_same_stamp(); }).find("was truncated"),
            std::string::npos);
  std::filesystem::remove(path);
}

TEST(FileRange, RefusesAMemberThatDoesNotFitInFreeMemory) {
  FileRange range(kNineDigits);
  reading_hooks.free_memory_bytes = [] { return 8.0; };
  const std::string refusal = refusal_from([&] { range.bytes(); });
  reading_hooks = {};
  for (const std::string_view words : {"'q.npy' in 't.npz'", "is free", "numpy.savez"})
    EXPECT_NE(refusal.find(words), std::string::npos) << refusal;
  EXPECT_EQ(range.bytes(), "123456789");
}

TEST(FileRange, StopsInflatingWhenThePollThrows) {
  const auto interrupt = [] { throw Error(ExitCode::interrupted, "interrupted"); };
  EXPECT_THROW(InflatedMember::inflate(kNineDigits, interrupt), Error);
}

TEST(FileRange, BorrowsOnlyTheMemoryFileThatWasMeant) {
  FileRange first(kNineDigits);
  InflatedPlace place = first.loaded().place;
  EXPECT_EQ(InflatedMember::borrow(kNineDigits, place)->bytes(), "123456789");
  ++place.inode;
  EXPECT_EQ(InflatedMember::borrow(kNineDigits, place), nullptr);

  FileRange second(kNineDigits);
  second.adopt({.place = place});
  EXPECT_EQ(second.bytes(), "123456789");
}

}  // namespace
}  // namespace ringbench
