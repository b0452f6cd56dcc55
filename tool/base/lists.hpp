// These are small operations on lists, which the standard library lacks.
#pragma once

#include <algorithm>
#include <vector>

namespace ringbench {

template <class T>
void add_once(std::vector<T>& list, const T& value) {
  if (std::ranges::find(list, value) == list.end()) list.push_back(value);
}

// Gives at most `most` of the items, evenly through their order.
template <class Item>
std::vector<Item> evenly_from(const std::vector<Item>& items, size_t most) {
  std::vector<Item> some(std::min(most, items.size()));
  for (size_t i = 0; i < some.size(); ++i) some[i] = items[i * items.size() / some.size()];
  return some;
}

}  // namespace ringbench
