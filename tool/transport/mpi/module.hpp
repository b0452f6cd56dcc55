// The little of MPI that is used. MPI libraries differ in their binary interfaces, so it lies in a
// module of its own, which is loaded only under a launcher and can be rebuilt for a cluster's MPI.
#pragma once

#include <optional>

namespace ringbench {

// One thread makes all the calls. Errors are thrown.
class Mpi {
 public:
  using Request = int;

  // The executable does the throwing, because it has a C++ runtime of its own.
  using Thrower = void (*)(const char* message);

  struct Envelope {
    int peer = 0;
    int bytes = 0;
  };

  virtual ~Mpi() = default;

  // Returns the number of processes. Both wait for all of them.
  virtual int start() = 0;
  virtual void finish() = 0;

  virtual Request send(const void* data, Envelope envelope, int tag) = 0;
  virtual Request receive(void* data, Envelope envelope, int tag) = 0;

  // Also drives every other request. One that has completed is gone.
  virtual bool completed(Request request) = 0;

  // A message that no receive has been posted for.
  virtual std::optional<Envelope> waiting(int tag) = 0;
};

}  // namespace ringbench

extern "C" ringbench::Mpi* ringbench_mpi(ringbench::Mpi::Thrower fail);
