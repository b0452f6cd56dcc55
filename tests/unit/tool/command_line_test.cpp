#include "tool/cli/command_line.hpp"
#include "tool/cli/help.hpp"

#include <gtest/gtest.h>

#include <set>

namespace ringbench {
namespace {

TEST(Flags, NamesAreDistinctAndEveryReferenceLeadsToAFlag) {
  std::set<std::string_view> names;
  for (const Flag& flag : flags()) {
    SCOPED_TRACE(flag.name);
    EXPECT_TRUE(names.insert(flag.name).second);
    EXPECT_TRUE(flag.alias.empty() || names.insert(flag.alias).second);
    EXPECT_TRUE(flag.listed_before.empty() || find_flag(flag.listed_before) != nullptr);
    EXPECT_TRUE(flag.short_for.flag.empty() || find_flag(flag.short_for.flag) != nullptr);
    EXPECT_NE(flag.commands, 0U);
    EXPECT_FALSE(flag.help.empty());
  }
  EXPECT_TRUE(std::ranges::is_sorted(flags(), {}, &Flag::group));
}

TEST(Flags, TheHelpShowsExactlyThoseThatACommandTakes) {
  for (const Command* command : kCommands) {
    const std::string help = command_help(*command, HelpDetail::all_flags);
    for (const Flag& flag : flags()) {
      const bool is_shown = help.find(text("\n  --{} ", flag.name)) != std::string::npos;
      EXPECT_EQ(is_shown, flag.is_taken_by(command->id)) << command->name << " --" << flag.name;
    }
  }
}

CommandLine parsed_line(const std::string& words) {
  return parse_command_line(split("ringbench " + words, ' '));
}

std::string refusal_of(const std::string& words) {
  try {
    invocation_of(kValidateCommand, parsed_line("validate " + words));
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(CommandLine, TakesEverySpellingOfAFlag) {
  const CommandLine line = parsed_line("validate --Seq_Len 8k --World-Size=2 -heads 4 --scale -1");
  EXPECT_EQ(line.value_of("seq-len"), "8k");
  EXPECT_EQ(line.value_of("ranks"), "2");
  EXPECT_EQ(line.value_of("heads"), "4");
  EXPECT_EQ(line.value_of("scale"), "-1");
  EXPECT_TRUE(line.other_words.empty());
}

TEST(CommandLine, KeepsOtherWordsWhole) {
  EXPECT_EQ(join(parsed_line("report a,b.json - -48 --json - -typo -- --Typo=1").other_words, " "),
            "a,b.json - -48 -typo -- --Typo=1");
}

TEST(CommandLine, KeepsValuesThatLookLikeFlags) {
  for (const std::string value : {"-window", "-dim=3", "missing"}) {
    EXPECT_EQ(parsed_line("plan --json " + value).value_of("json"), value);
  }
  for (const std::string value : {"--x", "--help", "a=b", ""}) {
    const CommandLine line = parsed_line("plan --json=" + value);
    EXPECT_EQ(line.value_of("json"), value);
    EXPECT_FALSE(line.help);
  }
}

TEST(CommandLine, FindsHelpAnywhere) {
  for (const char* words : {"-h", "validate --typo --HELP", "validate --json --help"}) {
    EXPECT_TRUE(parsed_line(words).help) << words;
    EXPECT_FALSE(parsed_line(words).help_all) << words;
  }
  EXPECT_TRUE(parsed_line("validate --help_all").help_all);
  EXPECT_FALSE(parsed_line("validate -heads 2").help);
}

// The processes of a launcher read their flags this way, before they meet.
TEST(CommandLine, GivesFlagsBesideMistakes) {
  const CommandLine line = parsed_line("validate --typo --rendezvous here --timeout");
  EXPECT_EQ(line.value_of("rendezvous"), "here");
  EXPECT_EQ(line.value_of("timeout"), "");
  EXPECT_EQ(line.value_of("device"), std::nullopt);
  EXPECT_TRUE(parsed_line("validate --nccl-share-gpus").is_on("nccl-share-gpus"));
  EXPECT_FALSE(parsed_line("validate --nccl-share-gpus=false").is_on("nccl-share-gpus"));
}

TEST(CommandLine, RefusesMistakesOnlyWhenAsked) {
  EXPECT_EQ(refusal_of("--heads"), "--heads needs a value: --heads N");
  EXPECT_EQ(refusal_of("--json --typo"), "--json needs a value: --json FILE");
  EXPECT_EQ(refusal_of("-seq-lne 8"), "unknown flag: '--seq-lne'; did you mean --seq-len?");
  EXPECT_EQ(refusal_of("--samples"), "the flag --samples is only for sweep");
}

}  // namespace
}  // namespace ringbench
