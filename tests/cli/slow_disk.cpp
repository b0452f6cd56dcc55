// Preloaded into a run, this makes every file take a tenth of a second to reach the disk.
#include <unistd.h>

extern "C" int fsync(int /*fd*/) { return usleep(100'000); }
