// Ctrl-C and its relatives, noted in a handler and acted on where it is safe.
#pragma once

namespace ringbench {

// Also ignores SIGPIPE and SIGXFSZ, so that a failed write is an error with a message.
void catch_interrupts();

void throw_if_interrupted();

}  // namespace ringbench
