#include "tool/cli/options.hpp"

namespace ringbench {
namespace {

// Gives the value's own name, so that two spellings such as half and fp16 come out equal.
FieldValue parse_choice(const CaseField& field, const std::string& word) {
  if (field.flag.name == "dtype") require_dtype_of_queries(value_named<DType>(word));
  if (!field.member.accepts(word)) refuse_name(field.flag.name, word, field.member.names());
  Case scratch;
  field.member.set(scratch, word);
  return field.member.get(scratch);
}

// Reads one value, which for a list of lengths is the whole list.
FieldValue parse_field(const CaseField& field, const std::string& word) {
  const std::string_view flag = field.flag.name;
  switch (field.member.kind) {
    case FieldKind::boolean: {
      const bool by_default = std::get<bool>(field.member.get(Case{}));
      return parse_switch(flag, word) != by_default;
    }
    case FieldKind::count:
      return parse_count(flag, word, field.count.least, field.count.most);
    case FieldKind::seed:
      return static_cast<uint64_t>(parse_count(flag, word, field.count.least, field.count.most));
    case FieldKind::real:
      return parse_real(flag, word, field.real.least, field.real.most);
    case FieldKind::lengths:
      return each_length(parse_lengths(flag, word));
    case FieldKind::pair:
      return parse_window_size(flag, word);
    case FieldKind::choice:
      return parse_choice(field, word);
    case FieldKind::word:
      break;
  }
  return word;
}

}  // namespace

void Options::set(const Flag& flag, const std::string& value) {
  if (const Flag::Shorthand& meaning = flag.short_for; !meaning.flag.empty()) {
    const bool on = parse_switch(flag.name, value);
    const std::string meant(on ? meaning.value : meaning.value_if_off);
    if (!meant.empty()) set(*find_flag(meaning.flag), meant);
    return;
  }
  const auto [entry, added] =
      values_.try_emplace(std::string(flag.name), std::make_shared<Value>(Value{.text = value}));
  const std::string& earlier = entry->second->text;
  if (added || canonical(earlier) == canonical(value)) return;
  std::string advice = "keep one";
  if (flag.takes_list()) advice += ", or list them with a comma";
  refuse("--{} is given as both {} and {}; {}", flag.name, quote(earlier), quote(value), advice);
}

Options Options::over(const Options& weaker) const {
  Options merged = *this;
  merged.values_.insert(weaker.values_.begin(), weaker.values_.end());
  return merged;
}

Options Options::with(std::string_view flag, std::string_view value) const {
  Options one;
  one.set(*find_flag(flag), std::string(value));
  return one.over(*this);
}

std::optional<std::string> Options::word(std::string_view flag) const {
  if (!has(flag)) return {};
  return std::string(view(flag));
}

std::string_view Options::view(std::string_view flag) const {
  const auto found = values_.find(flag);
  if (found == values_.end()) return {};
  if (trim(found->second->text).empty()) refuse("--{} needs a value", flag);
  return found->second->text;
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
  if (!find_flag(flag)->takes_list()) return std::vector{*count(flag, most)};
  return parse_counts(flag, *word(flag), most);
}

std::vector<int64_t> Options::lengths(std::string_view flag) const {
  if (!has(flag)) return {};
  std::vector<RepeatedLength>& repeated = values_.find(flag)->second->lengths;
  if (repeated.empty()) repeated = parse_lengths(flag, view(flag));
  return each_length(repeated);
}

std::optional<double> Options::real(std::string_view flag, double least, double most) const {
  if (!has(flag)) return {};
  return parse_real(flag, *word(flag), least, most);
}

bool Options::is_none(std::string_view flag) const { return canonical(view(flag)) == "none"; }

std::vector<FieldValue> Options::field_values(const CaseField& field) const {
  const std::optional<std::string> given = word(field.flag.name);
  if (!given) return {};
  if (field.can_be_none() && is_none(field.flag.name)) return {field.member.get(Case{})};
  if (!field.multiplies_cases()) return {parse_field(field, *given)};
  if (field.member.kind == FieldKind::count) {
    const std::vector<int64_t> counts = parse_counts(field.flag.name, *given, field.count.most);
    return std::vector<FieldValue>(counts.begin(), counts.end());
  }
  std::vector<FieldValue> values;
  for (const std::string& item : split(*given, ',')) add_once(values, parse_field(field, item));
  return values;
}

}  // namespace ringbench
