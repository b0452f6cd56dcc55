// The fields of a case, as they travel to the workers.
#pragma once

#include "tool/problem/case.hpp"

namespace ringbench {

class Wire;

// Writes a case to a message for the workers, or reads it from one (tool/base/wire.hpp).
void wire_members(Wire& wire, Case& c);

}  // namespace ringbench
