// Tunes the C library's allocator.
#pragma once

#include <malloc.h>

namespace ringbench {

// A plan of many ranks or documents takes megabytes. By default glibc would map and unmap that
// memory for every plan or step, which takes longer than making them.
inline void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

}  // namespace ringbench
