#include "tool/cli/capture_options.hpp"

#include "tool/check/reading/rank_files.hpp"
#include "tool/cli/checking_options.hpp"

namespace ringbench {
namespace {

// The values that a setting's flag has in `options`, in a form that can be compared. Padding is
// left out of a mask, since `lengths` records it.
std::vector<FieldValue> setting_values(const Options& options, const std::string& name) {
  if (name == "shards") {
    const std::string word = canonical(options.view(name));
    if (std::ranges::count(shards_words(), word) == 0) refuse_name(name, word, shards_words());
    return {word};
  }
  std::vector<FieldValue> values = options.field_values(*find_case_field(name));
  if (name != "mask") return values;
  for (FieldValue& value : values)
    value = is_causal(parse_name<Mask>(name, std::get<std::string>(value)));
  return values;
}

std::vector<FieldValue> recorded_values(const CaptureRecord& record, const std::string& name) {
  const std::string& word = record.settings.at(name);
  std::string fault = "it needs one value";
  try {
    std::vector<FieldValue> values = setting_values(Options().with(name, word), name);
    if (values.size() == 1) return values;
  } catch (const Error& error) {
    if (error.code() != ExitCode::bad_input) throw;
    fault = error.what();
  }
  refuse("the capture in {} records a {} that cannot be used: {}", quote(record.path), name, fault);
}

bool gives_setting(const Options& options, const std::string& name) {
  return options.has(name) && canonical(options.view(name)) != "auto";
}

// Either of two flags gives the window. This is the other one if `name` is one, and else empty.
std::string other_window_flag(const std::string& name) {
  if (name == "window") return "window-size";
  if (name == "window-size") return "window";
  return "";
}

// A capture records FlashAttention's pair as --window where that says the same.
bool repeats_recorded_window(const CaptureRecord& record, const Options& given) {
  if (!given.has("window-size") || !record.settings.contains("window")) return false;
  const std::vector<int64_t> sides = parse_window_size("window-size", given.view("window-size"));
  if (std::get<int64_t>(recorded_values(record, "window").front()) != sides[0] + 1) return false;
  if (sides[0] == sides[1]) return true;
  return record.settings.contains("mask") &&
         std::get<bool>(recorded_values(record, "mask").front()) &&
         !record.settings.contains("block-causal") && !given.has("block-causal");
}

void take_setting(const CaptureRecord& record, const std::string& name, CaptureOptions& taken) {
  recorded_values(record, name);
  taken.options = taken.options.with(name, record.settings.at(name));
  taken.recorded.insert(name);
}

// A capture records whether the mask is causal apart from its lengths, but --mask says both.
void pad_mask_for_lengths(CaptureOptions& taken) {
  const Options& options = taken.options;
  const std::optional<Mask> mask = value_named<Mask>(options.view("mask"));
  if (!mask || !(options.has("lengths") || options.has("query-lengths"))) return;
  taken.options =
      options.with("mask", name_of(is_causal(*mask) ? Mask::padding_causal : Mask::padding));
}

// Without a group, a rank of a larger job may have held a shard or, as under data parallelism, a
// whole sequence of its own.
bool is_one_rank_alone(const Capture& capture, const Options& options) {
  const CaptureRecord& first = capture.ranks.front();
  if (first.ranks == 1) return true;
  if (!first.group.empty() || options.has("shards")) return false;
  if (capture.ranks.size() == 1) return true;
  refuse(
      "{} and {} were captured without a group; if they are shards of one sequence, give capture "
      "the group or add --shards, and otherwise name one file",
      quote(first.path), quote(capture.ranks.back().path));
}

void take_ranks(const Capture& capture, CaptureOptions& taken) {
  const CaptureRecord& first = capture.ranks.front();
  Options& options = taken.options;
  if (is_one_rank_alone(capture, options)) {
    if (first.ranks == 1) return;
    taken.notes.emplace_back(
        "The capture names no group, so this rank's tensors were taken as a whole sequence.");
    return;
  }
  require_whole_capture(capture, ignored_names(options));
  if (options.count("ranks", kMaxRanks).value_or(first.ranks) != first.ranks) {
    refuse("--ranks is {}, but {} was captured on {}; leave the flag out", options.view("ranks"),
           quote(first.path), counted(first.ranks, "rank"));
  }
  options = options.with("ranks", std::to_string(first.ranks));
  taken.recorded.emplace("ranks");
}

}  // namespace

CaptureOptions options_to_check(const Capture& capture, const Options& given) {
  CaptureOptions taken{.options = given};
  if (!capture) return taken;
  taken.notes = capture_notes(capture);
  const CaptureRecord& record = capture.ranks.front();
  const std::vector<std::string> ignored = ignored_names(given);
  for (const auto& [name, word] : record.settings) {
    if (std::ranges::count(ignored, name, canonical) > 0) {
      taken.notes.push_back(
          text("--ignore leaves out the {} that the capture records, {}.", name, quote(word)));
      continue;
    }
    if (gives_setting(given, name) &&
        setting_values(given, name) != recorded_values(record, name)) {
      refuse(
          "--{0} is {1}, but {2} records {3}; leave the flag out, or if the record is wrong, add "
          "--ignore {0}",
          name, quote(given.view(name)), quote(record.path), quote(word));
    }
    if (name == "window" && repeats_recorded_window(record, given)) continue;
    if (const std::string other = other_window_flag(name); given.has(other)) {
      refuse(
          "--{0} is given, but {1} records --{2} {3}; leave the flag out, or if the record is "
          "wrong, add --ignore {2}",
          other, quote(record.path), name, quote(word));
    }
    take_setting(record, name, taken);
  }
  pad_mask_for_lengths(taken);
  take_ranks(capture, taken);
  return taken;
}

CaptureOptions options_to_run(const Options& given) {
  CaptureOptions taken{.options = given};
  const Capture capture = find_capture({*given.word("inputs")});
  if (!capture) return taken;
  const CaptureRecord& record = capture.ranks.front();
  if (capture.ranks.size() > 1 || (record.ranks > 1 && !record.group.empty())) {
    refuse(
        "--inputs needs a whole sequence, but {} is one file of a capture on {}; judge that with "
        "ringbench check",
        quote(record.path), counted(record.ranks, "rank"));
  }
  taken.options = given.with("inputs", record.path);
  std::vector<std::string> words;
  for (const auto& [name, word] : record.settings) {
    if (gives_setting(given, name) || given.has(other_window_flag(name))) continue;
    take_setting(record, name, taken);
    words.push_back(text("{} {}", name, quote(word)));
  }
  pad_mask_for_lengths(taken);
  if (!words.empty()) taken.notes = {"taken from the capture in --inputs: " + join(words)};
  return taken;
}

}  // namespace ringbench
