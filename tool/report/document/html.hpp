// This writes a document as one HTML page, which has no script and fetches nothing.
#pragma once

#include "tool/report/document/document.hpp"

namespace ringbench {

std::string html_of(const Document& document);

}  // namespace ringbench
