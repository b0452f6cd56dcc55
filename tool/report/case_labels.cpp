#include "tool/report/case_labels.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/problem/case_fields.hpp"

namespace ringbench {

CaseLabels::CaseLabels(const std::vector<const Case*>& cases) {
  if (cases.empty()) return;
  std::vector<std::string> shared;
  for (const CaseField& field : case_fields()) {
    const std::string first = field_label(field, *cases.front()).phrase;
    const auto differs = [&](const Case* c) { return field_label(field, *c).phrase != first; };
    if (std::ranges::any_of(cases, differs)) {
      differing_.push_back(&field);
    } else if (!first.empty()) {
      shared.push_back(first);
    }
  }
  shared_ = join(shared);
}

std::vector<Cell> CaseLabels::problem_cells(const Case& c) const {
  std::vector<Cell> cells = {{"tokens", abbreviated(c.seq_len)}};
  std::vector<std::string> options;
  for (const CaseField* field : differing_) {
    const FieldLabel label = field_label(*field, c);
    if (!label.heading.empty()) {
      cells.push_back({label.heading, label.cell});
    } else if (!label.phrase.empty()) {
      options.push_back(label.phrase);
    }
  }
  cells.push_back({"options", join(options)});
  return cells;
}

std::vector<Cell> CaseLabels::cells(const Case& c) const {
  std::vector<Cell> cells = problem_cells(c);
  cells.insert(cells.begin(), {{"algorithm", c.algorithm}, {"ranks", text("{}", c.ranks)}});
  return cells;
}

std::string CaseLabels::name(const Case& c) const {
  std::vector<std::string> parts = {c.algorithm, counted(c.ranks, "rank"),
                                    abbreviated(c.seq_len) + " tokens"};
  for (const CaseField* field : differing_) {
    const FieldLabel label = field_label(*field, c);
    if (!label.phrase.empty()) parts.push_back(label.phrase);
  }
  return join(parts);
}

}  // namespace ringbench
