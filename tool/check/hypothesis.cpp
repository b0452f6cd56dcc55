#include "tool/check/hypothesis.hpp"

namespace ringbench {

RowFinder rows_moved(RowReader read, RowPlace place) {
  return [read = std::move(read), place = std::move(place)](const RowId& row,
                                                            std::span<float> values) {
    const std::optional<RowId> found = place(row);
    if (found) read(*found, values);
    return found.has_value();
  };
}

RowFinder rows_in_place(RowReader read) { return rows_moved(std::move(read), std::identity()); }

Hypothesis other_case(const FailedTensor& failed, std::string description, const Case& c,
                      Inputs inputs, reference::TimesCounted times_counted) {
  auto recompute = [&parallel = failed.parallel, c, inputs = std::move(inputs),
                    times_counted = std::move(times_counted)](const Sample& sample) {
    return expected_of(c, sample, inputs, parallel, times_counted);
  };
  return {.description = std::move(description), .recompute = std::move(recompute)};
}

Visibility shifted(Visibility visibility, const EdgeShift& shift) {
  for (std::vector<Band>& bands : visibility.rows) {
    for (Band& band : bands) {
      band.back += shift.first;
      band.ahead += shift.last;
    }
  }
  return visibility;
}

}  // namespace ringbench
