// Turns Ctrl-C and SIGTERM into an Error. The handler only sets a flag, and the code that waits
// throws where that is safe.
#pragma once

namespace ringbench {

// This also ignores SIGPIPE, so that a failed write is an error with a message.
void catch_interrupts();

void throw_if_interrupted();

}  // namespace ringbench
