#include "tool/transport/mpi/module.hpp"

#include <mpi.h>

#include <array>

namespace ringbench {
namespace {

// A request crosses the module's edge as its Fortran handle, which is an integer in every MPI.
class LinkedMpi final : public Mpi {
 public:
  explicit LinkedMpi(Thrower fail) : fail_(fail) {}

  int start() override {
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
    if (provided < MPI_THREAD_FUNNELED) fail_("this MPI was built without support for threads");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    int size = 0;
    check(MPI_Comm_size(MPI_COMM_WORLD, &size));
    return size;
  }

  void finish() override { check(MPI_Finalize()); }

  Request send(const void* data, Envelope to, int tag) override {
    MPI_Request request{};
    check(MPI_Isend(data, to.bytes, MPI_BYTE, to.peer, tag, MPI_COMM_WORLD, &request));
    return MPI_Request_c2f(request);
  }

  Request receive(void* data, Envelope from, int tag) override {
    MPI_Request request{};
    check(MPI_Irecv(data, from.bytes, MPI_BYTE, from.peer, tag, MPI_COMM_WORLD, &request));
    return MPI_Request_c2f(request);
  }

  bool completed(Request handle) override {
    MPI_Request request = MPI_Request_f2c(handle);
    int done = 0;
    check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    return done != 0;
  }

  std::optional<Envelope> waiting(int tag) override {
    int found = 0;
    MPI_Status status{};
    check(MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, &status));
    if (found == 0) return {};
    Envelope envelope{status.MPI_SOURCE};
    check(MPI_Get_count(&status, MPI_BYTE, &envelope.bytes));
    return envelope;
  }

 private:
  void check(int result) const {
    if (result == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> message{};
    int length = 0;
    MPI_Error_string(result, message.data(), &length);
    fail_(message.data());
  }

  Thrower fail_;
};

}  // namespace
}  // namespace ringbench

ringbench::Mpi* ringbench_mpi(ringbench::Mpi::Thrower fail) {
  static ringbench::LinkedMpi mpi(fail);
  return &mpi;
}
