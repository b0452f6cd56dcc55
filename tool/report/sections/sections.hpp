// These functions build the document that `report` writes, and each of its sections in their order.
// A section that has nothing to show is empty, and is left out.
#pragma once

#include "tool/report/document/document.hpp"
#include "tool/report/sections/result_groups.hpp"

namespace ringbench {

using ResultFiles = std::vector<ResultFile>;

Document document_of(const ResultFiles& sources);

std::vector<Tile> recommendation_tiles(const ResultFiles& sources);
Section recommendation_section(const ResultFiles& sources);

// The functions that `validate` ran are counted here, and not among the verdicts.
bool is_in_feature_table(const SavedResult& saved);
std::vector<Tile> function_tiles(const ResultFiles& sources);
Section feature_section(const ResultFiles& sources);

Section function_section(const ResultFiles& sources);

std::vector<Tile> verdict_tiles(const ResultFiles& sources);
Section verdict_section(const ResultFiles& sources);

// Every result that these four are given must have a timing.
Section throughput_section(const ResultGroups& timed);
Section efficiency_section(const ResultGroups& timed);
Section breakdown_section(const ResultGroups& timed);
Section rehearsal_section(const ResultGroups& rehearsed);

Section error_section(const ResultGroups& validated);
Section machine_section(const ResultFiles& sources);
Section case_section(const ResultFiles& sources);

}  // namespace ringbench
