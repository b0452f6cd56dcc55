#include "tool/cli/options.hpp"

namespace ringbench {

void Options::set(const Flag& flag, const std::string& value) {
  if (!flag.short_for.empty()) {
    const std::vector<std::string> meaning = split(flag.short_for, '=');
    const Flag& target = *find_flag(meaning[0]);
    if (parse_switch(flag.name, value)) return set(target, meaning[1]);
    if (target.name == "mask") set(target, "none");  // not causal, which is the default
    return;
  }
  const auto [entry, added] = values_.try_emplace(std::string(flag.name), value);
  if (!added && canonical(entry->second) != canonical(value)) {
    refuse("--{} is given as both {} and {}; keep one{}", flag.name, quote(entry->second),
           quote(value), flag.value.ends_with(",..") ? ", or list them with a comma" : "");
  }
}

Options Options::over(const Options& weaker) const {
  Options merged = *this;
  merged.values_.insert(weaker.values_.begin(), weaker.values_.end());
  return merged;
}

std::optional<std::string> Options::word(std::string_view flag) const {
  const auto found = values_.find(flag);
  if (found == values_.end()) return {};
  if (trim(found->second).empty()) refuse("--{} needs a value", flag);
  return found->second;
}

bool Options::on(std::string_view flag) const {
  return has(flag) && parse_switch(flag, *word(flag));
}

std::optional<int64_t> Options::count(std::string_view flag, int64_t most, int64_t least) const {
  if (!has(flag)) return {};
  return parse_count(flag, *word(flag), least, most);
}

std::optional<std::vector<int64_t>> Options::counts(std::string_view flag, int64_t most) const {
  if (!has(flag)) return {};
  return parse_counts(flag, *word(flag), most);
}

std::optional<double> Options::real(std::string_view flag, double least, double most) const {
  if (!has(flag)) return {};
  return parse_real(flag, *word(flag), least, most);
}

}  // namespace ringbench
