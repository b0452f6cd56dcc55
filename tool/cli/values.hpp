// Strict conversions of what people type. `flag` is a name without dashes, for messages.
#pragma once

#include <algorithm>

#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {

// A run has at most this many cases.
constexpr int64_t kMaxCases = 4096;

// Digits, with '_' between them and k or m (binary) after them.
int64_t parse_count(std::string_view flag, std::string_view word, int64_t least, int64_t most);

// A list of counts and ranges, without repeats: 8k:128k doubles, and 8k:32k:8k adds.
std::vector<int64_t> parse_counts(std::string_view flag, std::string_view list, int64_t most);

// A list of lengths in order, in which 4x128 stands for four of 128.
std::vector<int64_t> parse_lengths(std::string_view flag, std::string_view list);

// Finite, and within the bounds.
double parse_real(std::string_view flag, std::string_view word, double least, double most);

// 80, 80G, 80 GB and 80GiB are all GiB, as GPUs are sold. A plain number from 2^20 up is bytes.
double parse_bytes(std::string_view flag, std::string_view word);

// From 0 to 1, written as 0.8, 80 or 80%.
double parse_share(std::string_view flag, std::string_view word);

bool parse_switch(std::string_view flag, std::string_view word);

// Refuses a word that is not among `known`, suggesting the nearest.
[[noreturn]] void refuse_name(std::string_view flag, std::string_view word,
                              const std::vector<std::string>& known);

template <class Enum>
Enum parse_name(std::string_view flag, std::string_view word) {
  std::vector<std::string> known;
  for (const auto& [value, name] : spellings<Enum>()) {
    if (canonical(word) == name) return value;
    if (name_of(value) == name) known.emplace_back(name);
  }
  refuse_name(flag, word, known);
}

template <class T>
void add_once(std::vector<T>& list, const T& value) {
  if (std::ranges::find(list, value) == list.end()) list.push_back(value);
}

}  // namespace ringbench
