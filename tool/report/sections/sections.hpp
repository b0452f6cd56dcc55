// The sections of a report, in their order. One that has nothing to show is empty.
#pragma once

#include "tool/report/document/document.hpp"
#include "tool/report/result_cells.hpp"

namespace ringbench {

using ResultFiles = std::vector<ResultFile>;

Document document_of(const ResultFiles& sources);

std::vector<Tile> recommendation_tiles(const ResultFiles& sources);
Section recommendation_section(const ResultFiles& sources);

std::vector<Tile> verdict_tiles(const ResultFiles& sources);
Section verdict_section(const ResultFiles& sources);

Section throughput_section(const std::vector<Cohort>& timed);
Section efficiency_section(const std::vector<Cohort>& timed);
Section breakdown_section(const std::vector<Cohort>& timed);
Section rehearsal_section(const std::vector<Cohort>& rehearsed);
Section error_section(const std::vector<Cohort>& checked);

Section machine_section(const ResultFiles& sources);
Section case_section(const ResultFiles& sources);

}  // namespace ringbench
