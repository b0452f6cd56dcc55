// Converts the text of a flag's value, and refuses whatever is not exactly right. `flag` is the
// flag's name without dashes, for the message.
#pragma once

#include <algorithm>

#include "tool/base/lists.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/length_lists.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {

// A run has at most this many cases.
constexpr int64_t kMaxCases = 4096;

// Reads digits, which may have '_' between them and k or m (1,024 or 1,048,576) after them.
int64_t parse_count(std::string_view flag, std::string_view word, int64_t least, int64_t most);

// Reads a list of counts and ranges, and drops repeats. 8k:128k doubles, and 8k:32k:8k adds 8k.
// Like the next function, it refuses a list such as 32,768 unless a comma ends it (thousands.hpp).
std::vector<int64_t> parse_counts(std::string_view flag, std::string_view list, int64_t most);

// Reads a list of lengths in order, in which 4x128 stands for four of 128.
std::vector<RepeatedLength> parse_lengths(std::string_view flag, std::string_view list);

// Reads L,R, where each is a count from 0, or -1 for no bound.
std::vector<int64_t> parse_window_size(std::string_view flag, std::string_view pair);

// Reads a finite number within the limits.
double parse_real(std::string_view flag, std::string_view word, double least, double most);

// 80, 80G, 80 GB and 80GiB are all GiB, as GPUs are sold. A plain number from 2^20 up is bytes.
double parse_bytes(std::string_view flag, std::string_view word);

// Reads a share from 0 to 1, which may be written as 0.8, 80 or 80%.
double parse_share(std::string_view flag, std::string_view word);

// Reads true, yes, on or 1, or their opposites. Any other word has no value.
std::optional<bool> switch_value(std::string_view word);

bool parse_switch(std::string_view flag, std::string_view word);

// Refuses a --dtype that only keys and values can have, and names the flag for those.
void require_dtype_of_queries(std::optional<DType> dtype);

// Refuses a word that is not among `known`, suggesting the nearest.
[[noreturn]] void refuse_name(std::string_view flag, std::string_view word,
                              const std::vector<std::string>& known);

template <class Enum>
Enum parse_name(std::string_view flag, std::string_view word) {
  if (const auto value = value_named<Enum>(word)) return *value;
  refuse_name(flag, word, all_names<Enum>());
}

}  // namespace ringbench
