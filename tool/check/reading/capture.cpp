#include "tool/check/reading/capture.hpp"

#include <filesystem>

#include "tool/base/lists.hpp"
#include "tool/formats/tensors/open_tensor_file.hpp"
#include "tool/formats/tensors/tensor_file.hpp"
#include "tool/problem/fail.hpp"
#include "tool/verify/tensor_set.hpp"

namespace ringbench {
namespace {

// `ringbench.capture` adds a group's first rank to this, for a folder inside one that is taken.
constexpr std::string_view kGroupFolder = "group-of-rank";

std::optional<CaptureRecord> capture_record_at(const std::string& path) {
  return capture_record_of(OpenTensorFile::at(path)->contents(), path);
}

// There are none unless the path is a folder. OpenTensorFile refuses one that cannot be read.
std::set<std::filesystem::path> entries_of_folder(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       !error && entry != std::filesystem::end(entry); entry.increment(error))
    entries.insert(entry->path());
  return entries;
}

bool is_named_as_a_rank(const std::filesystem::path& file) {
  return file.filename().string().starts_with("rank") && file.extension() == ".safetensors";
}

// There are none unless the path is a capture's folder.
std::vector<std::string> capture_files_in(const std::string& folder) {
  std::vector<std::string> files;
  std::string foreign;
  for (const std::filesystem::path& entry : entries_of_folder(folder)) {
    if (is_named_as_a_rank(entry) && capture_record_at(entry)) {
      files.push_back(entry);
    } else if (names_an_array(entry) || names_other_tensors(entry)) {
      foreign = entry;
    }
  }
  if (!files.empty() && !foreign.empty()) {
    refuse("{} is not part of the capture in its folder; move it, or name the files to read",
           quote(foreign));
  }
  return files;
}

bool are_of_one_call(const CaptureRecord& a, const CaptureRecord& b) {
  if (a.folder == b.folder) return a.call == b.call;
  return a.group_call == b.group_call;
}

void require_same_call(const CaptureRecord& other, const CaptureRecord& latest) {
  const std::string one = quote(other.path);
  const std::string two = quote(latest.path);
  if (other.run != latest.run) {
    refuse(
        "{} is stale: an earlier run with {} wrote it at {}, and a run with {} wrote {} at {}; {}",
        one, counted(other.ranks, "rank"), other.time, counted(latest.ranks, "rank"), two,
        latest.time, other.rank < latest.ranks ? "capture again on every rank" : "remove it");
  }
  if (other.group != latest.group || other.ranks != latest.ranks) {
    refuse(
        "{} and {} were captured by different groups, so one may be stale; give each group a "
        "folder of its own",
        one, two);
  }
  if (other.folder == latest.folder && other.call != latest.call) {
    const auto [stale, fresh] =
        std::minmax(other, latest, [](const auto& a, const auto& b) { return a.call < b.call; });
    refuse(
        "{} is stale: it is of call {} to its folder, but {} is of call {}; capture on every "
        "rank in the same steps",
        quote(stale.path), stale.call, quote(fresh.path), fresh.call);
  }
  if (!are_of_one_call(other, latest)) {
    refuse("{} and {} are of different captures, so one may be stale; give the files of one", one,
           two);
  }
}

void require_same_settings(const CaptureRecord& a, const CaptureRecord& b) {
  for (const auto& [name, value] : a.settings) {
    const auto other = b.settings.find(name);
    if (other != b.settings.end() && other->second == value) continue;
    refuse("{} records {} as {}, but {} {}; give capture the same on every rank", quote(a.path),
           name, quote(value), quote(b.path),
           other == b.settings.end() ? "does not record it" : "as " + quote(other->second));
  }
}

void require_one_capture(const std::vector<CaptureRecord>& ranks) {
  const CaptureRecord& latest = *std::ranges::max_element(ranks, {}, &CaptureRecord::time);
  for (const CaptureRecord& record : ranks) require_same_call(record, latest);
  for (const CaptureRecord& record : ranks) {
    require_same_settings(record, latest);
    require_same_settings(latest, record);
  }
  const auto twice = std::ranges::adjacent_find(ranks, {}, &CaptureRecord::rank);
  if (twice == ranks.end()) return;
  refuse("{} and {} are both the file of rank {}; give each rank's once", quote(twice->path),
         quote(std::next(twice)->path), twice->rank);
}

// Where groups share a folder, the first to arrive takes it, and that may be another in each run.
// So a group leaves an old file behind in the folder, or in its own one inside it.
void require_no_later_run_beside(const CaptureRecord& record) {
  namespace fs = std::filesystem;
  if (record.world == record.ranks) return;
  std::error_code ignored;
  const fs::path folder = fs::canonical(record.path, ignored).parent_path();
  const std::string own =
      text("{}{}", kGroupFolder, record.group.substr(0, record.group.find(',')));
  const fs::path other_place = folder.filename() == own ? folder.parent_path() : folder / own;
  for (const fs::path& entry : entries_of_folder(other_place)) {
    if (!is_named_as_a_rank(entry)) continue;
    const std::optional<CaptureRecord> other = capture_record_at(entry);
    if (!other || other->run == record.run || other->time <= record.time) continue;
    refuse("{} is stale: it was written at {}, and a later run wrote {} at {}; check that folder",
           quote(record.path), record.time, quote(other->path), other->time);
  }
}

std::vector<std::string> other_groups_beside(const CaptureRecord& record) {
  std::vector<std::string> folders;
  if (record.world == record.ranks) return folders;
  const std::filesystem::path parent = std::filesystem::path(record.path).parent_path();
  for (const std::filesystem::path& entry : entries_of_folder(parent.empty() ? "." : parent)) {
    if (entry.filename().string().starts_with(kGroupFolder)) folders.push_back(entry);
  }
  return folders;
}

void require_every_captured_rank(const std::vector<CaptureRecord>& ranks) {
  const int64_t wanted = ranks.front().ranks;
  int64_t first_missing = 0;
  while (first_missing < std::ssize(ranks) && ranks[first_missing].rank == first_missing)
    ++first_missing;
  if (first_missing == wanted) return;
  refuse(
      "rank{}.safetensors is missing: {} was captured on {}, but there are files of only {}; call "
      "capture on every rank, and gather the files of all hosts",
      first_missing, quote(ranks.front().path), counted(wanted, "rank"), ranks.size());
}

void require_one_backward_pass(const std::vector<CaptureRecord>& ranks,
                               const std::vector<std::string>& ignore) {
  using enum TensorId;
  for (const TensorId gradient : {dout, dq, dk, dv, dsinks}) {
    const std::string name(name_of(gradient));
    const auto has_it = [&](const CaptureRecord& record) {
      return std::ranges::count(record.tensors, name) > 0;
    };
    const auto with = std::ranges::find_if(ranks, has_it);
    if (with == ranks.end() || is_left_out(name, ignore)) continue;
    for (const CaptureRecord& record : ranks) {
      if (has_it(record) && record.backward == with->backward) continue;
      std::string lack = has_it(record) ? "has that of another backward pass" : "does not";
      if (!record.note.empty())
        lack += text(" ({})", escape_text(record.note, Escape::unprintable));
      refuse(
          "{} holds {}, but {} {}, so it may be stale; let backward finish on every rank, or judge "
          "the forward pass with --ignore 'd*'",
          quote(with->path), name, quote(record.path), lack);
    }
  }
}

}  // namespace

Capture find_capture(const std::vector<std::string>& paths) {
  Capture capture;
  std::vector<std::string> others;
  for (const std::string& path : paths) {
    std::vector<std::string> files = capture_files_in(path);
    if (files.empty()) files = {path};
    for (const std::string& file : files) {
      if (auto record = capture_record_at(file)) {
        capture.ranks.push_back(*std::move(record));
      } else {
        others.push_back(file);
      }
    }
  }
  std::ranges::stable_sort(capture.ranks, {}, &CaptureRecord::rank);
  for (const CaptureRecord& record : capture.ranks) capture.paths.push_back(record.path);
  capture.paths.insert(capture.paths.end(), others.begin(), others.end());
  if (!capture) return capture;
  require_one_capture(capture.ranks);
  require_no_later_run_beside(capture.ranks.front());
  capture.other_groups = other_groups_beside(capture.ranks.front());
  return capture;
}

void require_whole_capture(const Capture& capture, const std::vector<std::string>& ignore) {
  require_every_captured_rank(capture.ranks);
  require_one_backward_pass(capture.ranks, ignore);
}

void refuse_lost_gradients(const Capture& capture, const std::vector<std::string>& ignore) {
  for (const CaptureRecord& record : capture.ranks) {
    std::vector<std::string> lost = record.lost_gradients;
    std::erase_if(lost, [&](const std::string& name) { return is_left_out(name, ignore); });
    if (lost.empty()) continue;
    refuse(
        "the tensors in {} pass, but autograd had no path to the gradients {}: either attention "
        "loses them, which is a bug (dist.all_gather and dist.recv do that), or capture got a copy "
        "or ran inside a compiled function; to judge the rest, name them in --ignore",
        quote(record.path), quote(join(lost, ",")));
  }
}

std::string capture_reading(const Capture& capture) {
  const CaptureRecord& first = capture.ranks.front();
  std::string words = text("written at {}", first.time);
  if (std::ssize(capture.ranks) == first.world) return words;
  if (first.group.empty())
    return text("{} by rank {} of a job of {}", words, first.rank, first.world);
  return text("{} by the ranks {} of a job of {}", words, quote(first.group), first.world);
}

std::vector<std::string> capture_notes(const Capture& capture) {
  std::vector<std::string> notes;
  for (const CaptureRecord& record : capture.ranks) {
    if (record.note.empty()) continue;
    add_once(notes, text("The capture lacks gradients: {}.",
                         escape_text(record.note, Escape::unprintable)));
  }
  if (!capture.other_groups.empty()) {
    notes.push_back(
        text("This verdict is on one group. Not judged: the captures of {}, such as {}.",
             counted(std::ssize(capture.other_groups), "other group"),
             quote(capture.other_groups.front())));
  }
  return notes;
}

}  // namespace ringbench
