// The table of a case's fields. A field's row gives its flag, limits, JSON key, CSV column and
// label, and puts it in the message to the workers.
//
// A new option is a member of Case, or of MaskEdges if it narrows a query's interval. It also needs
// a row at the end of the table in case_fields.cpp, and the build fails without one. The member's
// initial value is its default, on the command line and in result files that lack it, unless
// dependent_defaults() there gives another.
//
// In the row, a whole number has `count`, a real number has `real`, and a switch has neither. Leave
// `csv` out, so that the new column comes last.
//
// An option that changes the result also needs code in these places:
// - tool/plan/ or tool/run/binder.cpp, for the ranks.
// - tool/verify/run_reference.cpp, for the reference, and reference/ if the mathematics is new.
// - tool/problem/case.cpp, to refuse the options that it contradicts.
// - tool/cli/advice_options.cpp, if `advise` takes it.
// The needle pattern, the choice of a GPU kernel and `check` read the case too. To find those
// places, search for the member that is most like the new one.
#pragma once

#include <span>

#include "tool/problem/case_member.hpp"
#include "tool/problem/flag.hpp"

namespace ringbench {

class Wire;

constexpr int64_t kDefaultHeads = 8;
constexpr int64_t kDefaultHeadDim = 128;

struct CountLimits {
  int64_t least = 1;
  int64_t most = INT32_MAX;
  // Result files also record cases that were skipped for passing a limit, so their reader allows
  // more than the flag does.
  int64_t most_in_results = INT64_MAX;
};

struct RealLimits {
  double least = 0;
  double most = 1e30;
};

// Scripts may read a CSV file by position, so no column ever moves, and new ones go at the end.
enum class CsvPlace { start, after_outcome, end };

// What the tables and titles of a report say about one field of a case.
struct FieldLabel {
  std::string phrase;   // For example "pages of 16". It is empty if the value goes without saying.
  std::string heading;  // The field's own column. Without one, the phrase goes under "options".
  std::string cell;     // What that column holds.
};

struct CaseField {
  // The key in JSON, which also heads the CSV column unless `column` is given.
  const char* key = nullptr;
  CaseMember member;
  bool in_layer = false;  // The key is in the JSON object "layer".

  // A switch turns its member from the default to the other value. If a count, a real or a choice
  // takes a list, each value makes a case of its own.
  Flag flag;
  CountLimits count;
  RealLimits real;

  // The default is 0 and means that the option is off, so JSON has null and CSV an empty cell.
  bool zero_is_off = false;

  // JobSet (tool/cli/jobs.cpp) has code of its own for this flag, because the value depends on
  // other fields or on a file. It reads all other flags by their rows alone. `advise` reads its own
  // by hand (tool/cli/advice_options.cpp).
  bool custom_parsing = false;

  CsvPlace csv = CsvPlace::end;
  const char* column = nullptr;

  // A label is these words, or else the key's, and then the value. A choice's name stands alone
  // unless words are given. Only a value that is not the default has a label.
  std::string_view label;
  FieldLabel (*custom_label)(const Case& c) = nullptr;  // It replaces that rule.

  // Whether the flag takes the word "none", which turns off what a model or a suite would bring.
  bool can_be_none() const { return zero_is_off && !custom_parsing; }
  bool multiplies_cases() const { return flag.takes_list() && member.kind != FieldKind::lengths; }
};

// The order is that of JSON keys and of labels, and of CSV columns within each CsvPlace.
std::span<const CaseField> case_fields();

// The field that a flag sets, by the flag's declared name. It is null if there is none.
const CaseField* find_case_field(std::string_view flag);

// The value that a field has when nothing gives one. Some follow from earlier fields of `c`.
FieldValue default_value(const CaseField& field, const Case& c);

// Whether the field holds an empty list, a window without bounds, or a 0 that means off.
bool is_off(const CaseField& field, const Case& c);

FieldLabel field_label(const CaseField& field, const Case& c);

// The value as it would be typed after its flag. A switch has none.
std::string typed_value(FieldKind kind, const FieldValue& value);

// The flags that give a case its values, such as " --batch 2 --alibi", for a command line that is
// shown to the user. It has those that one of `commands` takes, unless their value is the default
// or they are among `already_given`.
std::string changed_flags(const Case& c, unsigned commands,
                          std::initializer_list<std::string_view> already_given);

// Writes a case to a message for the workers, or reads it from one (tool/base/wire.hpp).
void wire_members(Wire& wire, Case& c);

}  // namespace ringbench
