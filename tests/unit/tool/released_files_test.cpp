// The result reader keeps every field of the files that earlier versions wrote, including those
// that no command prints. tests/cli/released/README.md lists the files.
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "tool/formats/files.hpp"
#include "tool/formats/json.hpp"
#include "tool/formats/results/result_json.hpp"
#include "tool/formats/results/result_reader.hpp"

namespace ringbench {
namespace {

// Fields may have been added since the file was written, so only the file's own are compared.
void expect_kept(const Json& original, const Json& rewritten, const std::string& where) {
  if (original.is_object()) {
    for (const auto& field : original.items()) {
      const std::string inner = where + "." + field.key();
      ASSERT_TRUE(rewritten.contains(field.key())) << inner;
      expect_kept(field.value(), rewritten.at(field.key()), inner);
    }
  } else if (original.is_array()) {
    ASSERT_EQ(rewritten.size(), original.size()) << where;
    for (size_t i = 0; i < original.size(); ++i) {
      expect_kept(original.at(i), rewritten.at(i), where + "[" + std::to_string(i) + "]");
    }
  } else {
    EXPECT_EQ(rewritten.dump(), original.dump()) << where;
  }
}

TEST(ReleasedFiles, KeepEveryFieldWhenReadAndWrittenAgain) {
  const auto released = std::filesystem::path(__FILE__).parent_path() / "../../cli/released";
  int files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(released)) {
    if (entry.path().extension() != ".json") continue;
    const std::string path = entry.path().string();
    const Json original = Json::parse(read_file(path, kMaxResultBytes));
    if (!original.contains("results")) continue;  // No command reads a plan or a comparison back.

    expect_kept(original, Json::parse(result_json(read_report(path))), path);
    ++files;
  }
  EXPECT_GE(files, 15);
}

}  // namespace
}  // namespace ringbench
