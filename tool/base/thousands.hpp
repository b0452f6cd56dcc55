// A comma separates the items of a list, but people also write one between thousands. This tells
// when a text such as 32,768 could be either.
#pragma once

#include <string>
#include <string_view>

namespace ringbench {

// The text without its commas if every item after the first has three digits, and else nothing.
// So 131,072 gives 131072, and 1,2,8 gives an empty text.
std::string without_thousands_commas(std::string_view digits);

// The list with each likely number's commas taken out, so 8,192:32,768 gives 8192:32768. A number
// is likely if every item after its first has three digits, and the whole spells a power of two or
// an item has a leading zero. Each end of a range and each side of the x in 4x128 is judged alone.
// A list that ends in a comma is surely a list, and so it comes back as it is.
std::string with_thousands_joined(std::string_view list);

// Spells a list so that it is read as one, which for 32,768 takes a comma at the end.
std::string unmistakable_list(std::string list);

}  // namespace ringbench
