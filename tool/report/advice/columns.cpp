#include "tool/report/advice/columns.hpp"

#include <algorithm>
#include <array>

#include "tool/base/text.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/numbers.hpp"

namespace ringbench {
namespace {

constexpr auto kParallelSizeColumns = std::to_array<ParallelSizeColumns::Column>({
    {"TP", "tensor-parallel size", &Candidate::tensor_parallel},
    {"PP", "pipeline-parallel size", &Candidate::pipeline_parallel},
    {"DP", "data-parallel size", &Candidate::data_parallel},
    {"EP", "expert-parallel size", &Candidate::expert_parallel},
    {"VP", "virtual stages", &Candidate::virtual_stages},
});

}  // namespace

ParallelSizeColumns::ParallelSizeColumns(const CandidateList& rows) {
  for (const Column& column : kParallelSizeColumns) {
    if (std::ranges::any_of(rows, [&](const Candidate* row) { return row->*column.size > 1; }))
      columns_.push_back(column);
  }
}

TableRow ParallelSizeColumns::cells(const Candidate& candidate) const {
  TableRow row;
  for (const Column& column : columns_)
    row.push_back({std::string(column.heading), text("{}", candidate.*column.size)});
  return row;
}

std::string ParallelSizeColumns::key() const {
  std::vector<std::string> meanings;
  meanings.reserve(columns_.size());
  for (const Column& column : columns_)
    meanings.push_back(text("{} = {}", column.heading, column.meaning));
  if (meanings.empty()) return "";
  return text("{}.", join(meanings));
}

TableRow job_speed_cells(const Candidate& candidate, std::optional<ModelPhase> phase) {
  std::string rate, cached;
  if (candidate.tokens_per_s_per_gpu) rate = rate_text(*candidate.tokens_per_s_per_gpu);
  if (candidate.cached_tokens) cached = whole_count_text(*candidate.cached_tokens);
  if (phase == ModelPhase::decode) {
    return {{"a token", time_text(candidate.step_ms)},
            {"cached tokens", cached},
            {"tokens/s/GPU", rate}};
  }
  TableRow cells = {{"tokens/s/GPU", rate}};
  if (phase == ModelPhase::prefill) cells.push_back({"a batch", time_text(candidate.batch_ms)});
  return cells;
}

void drop_columns_while_too_wide(Table& table, std::initializer_list<std::string_view> headings) {
  for (const std::string_view heading : headings) {
    if (table.width() <= kTerminalColumns) return;
    for (TableRow& row : table.rows) {
      for (Cell& cell : row) {
        if (cell.heading == heading) cell.value.clear();
      }
    }
  }
}

}  // namespace ringbench
