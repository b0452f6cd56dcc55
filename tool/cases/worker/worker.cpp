#include "tool/cases/worker/worker.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <limits>
#include <numeric>

#include "tool/base/clock.hpp"
#include "tool/cases/protocol.hpp"
#include "tool/device/cpu_device.hpp"
#include "tool/launch/local/message_socket.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/transport/nccl_transport.hpp"
#include "tool/transport/shm_transport.hpp"

namespace ringbench {
namespace {

class Worker {
 public:
  explicit Worker(const WorkerContext& desk) : desk_(desk), watch_(desk.watch) {}

  Reply answer(const Request& request) {
    watch_.own().reach(Progress::kNoStep, false);
    try {
      return std::visit([this](const auto& asked) { return this->handle(asked); }, request);
    } catch (const Error& error) {
      return Failure{error.code(), error.what()};
    } catch (const std::bad_alloc&) {
      return Failure{ExitCode::broken, "out of memory"};
    } catch (const std::exception& error) {
      return Failure{ExitCode::broken, error.what()};
    }
  }

  // Ends transfers that are stuck, which would otherwise keep a GPU busy.
  void abandon_transfers() {
    if (nccl_) transport_.reset();
  }

 private:
  Rank rank() const { return {watch_.rank, desk_.ranks, *device_, *transport_}; }

  static Reply handle(const request::Survey& asked) {
    Survey survey{survey_gpus()};
    try {
      const nccl::Api api(asked.nccl_path);
      survey.nccl_path = api.path;
      survey.gpus.versions["nccl"] = api.version;
    } catch (const Error& error) {
      survey.nccl_problem = error.what();
    }
    return survey;
  }

  Reply handle(const request::Start& start) {
    return allocating([&] { return open_device(start); });
  }

  Reply open_device(const request::Start& start) {
    placement_ = start.placement;
    // Later than the coordinator, which can see all the ranks and name the one at fault.
    watch_.timeout_seconds = start.timeout_seconds + 2;
    device_ = placement_.device == DeviceKind::cpu
                  ? make_cpu_device(placement_.kernel, placement_.threads, watch_)
                  : make_cuda_device(start.gpus[watch_.rank], start.wgmma, watch_);
    if (placement_.transport != TransportKind::nccl) {
      transport_ = desk_.transport(*device_, watch_);
      return {};
    }
    nccl_.emplace(start.nccl_path);
    return watch_.rank == 0 ? nccl_->make_ids(start.hosts) : Reply();
  }

  Reply handle(const request::JoinNccl& join) {
    constexpr double kLeftToTheCoordinator = std::numeric_limits<double>::infinity();
    transport_ = make_nccl_transport(*nccl_, join.ids, watch_.rank, desk_.ranks, *device_, watch_,
                                     kLeftToTheCoordinator);
    return {};
  }

  // The run goes on after a case that does not fit or is refused, so its buffers are freed first.
  // Under a launcher nothing else would free them: the process stays, whatever its worker does.
  Reply allocating(const std::function<Reply()>& work) {
    try {
      return work();
    } catch (const OutOfMemory& error) {
      trial_.reset();
      return Shortage{error.kind(), error.what()};
    } catch (const std::bad_alloc&) {
      trial_.reset();
      return Shortage{OutOfMemory::Kind::host, "out of memory"};
    } catch (const Error& error) {
      if (error.code() == ExitCode::bad_input) trial_.reset();
      throw;
    }
  }

  Reply handle(const request::Load& load) {
    trial_.reset();
    return allocating([&] {
      const Plan plan = plan_of(load.job.c);
      return trial_.emplace(load.job, plan, sample_of(load.job, plan), rank()).bytes();
    });
  }

  Reply handle(const request::Unload& /*unload*/) {
    trial_.reset();
    return {};
  }

  Reply handle(const request::Fill& fill) {
    return allocating([&] {
      if (fill.pattern) {
        trial_->fill(*fill.pattern);
      } else {
        trial_->fill_for_timing();
      }
      return Reply();
    });
  }

  Reply handle(const request::Rehearse& asked) {
    trial_.reset();
    return allocating(
        [&] { return take_turns(asked.job, *device_, asked.runs, asked.scan_outputs); });
  }

  Reply handle(const request::Check& check) { return trial_->check(check.keep_whole); }
  Reply handle(const request::Time& time) { return trial_->time(time.samples); }
  Reply handle(const request::Trace& trace) { return trial_->trace(trace.part); }
  Reply handle(const TransferProbe& probe) const { return time_transfer(rank(), probe); }

  Reply handle(const request::MeasureLimit& limit) const {
    const cpu::Context context{&instruction_set_named(placement_.kernel), placement_.threads,
                               nullptr, &watch_.own().counter};
    return cpu::measure_flops(limit.dtype, context, 0.05);
  }

  Reply handle(const request::Ping& ping) {
    const bool sends = watch_.rank == ping.from;
    if (!sends && watch_.rank != ping.to) return 0.0;
    std::vector<uint32_t> numbered(ping.bytes / sizeof(uint32_t));
    std::iota(numbered.begin(), numbered.end(), ping.from);
    ping_ = device_->allocate(ping.bytes);
    device_->fill(ping_.get(), ping.bytes, 0);
    if (sends) device_->copy_now(ping_.get(), numbered.data(), ping.bytes);
    const std::vector<Message> group = {{sends ? TransferKind::send : TransferKind::receive,
                                         sends ? ping.to : ping.from, ping_.get(), ping.bytes}};
    transport_->prepare(group);
    device_->finish();

    device_->mark(Progress::kNoStep, true);
    const Stopwatch clock;
    transport_->exchange(group);
    device_->finish();
    const double seconds = clock.seconds();
    std::vector<uint32_t> arrived(numbered.size());
    device_->copy_now(arrived.data(), ping_.get(), ping.bytes);
    if (arrived != numbered) fail("the data from rank {} arrived damaged", ping.from);
    return seconds;
  }

  const WorkerContext& desk_;
  Watch watch_;
  Placement placement_;
  std::unique_ptr<Device> device_;
  std::optional<nccl::Api> nccl_;
  std::unique_ptr<Transport> transport_;
  std::optional<RankRunner> trial_;
  Memory ping_;
};

// The coordinator made the socket, so if that is no longer the parent, it has died already.
void die_with_coordinator() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  ucred maker{};
  socklen_t size = sizeof maker;
  getsockopt(kWorkerSocket, SOL_SOCKET, SO_PEERCRED, &maker, &size);
  if (maker.pid != getppid()) _exit(static_cast<int>(ExitCode::broken));
}

}  // namespace

void serve(const WorkerContext& desk) {
  Worker worker(desk);
  while (const auto request = desk.next_request()) {
    const Reply reply = worker.answer(decode_request(*request));
    desk.reply(encode(reply));
    if (!std::holds_alternative<Failure>(reply)) continue;
    worker.abandon_transfers();
    desk.halt();
  }
}

void serve_parent(int rank, int ranks) {
  die_with_coordinator();
  prctl(PR_SET_NAME, "ringbench");  // it was executed as /proc/self/exe
  Link link{Descriptor(kWorkerSocket)};
  const SharedRegion region(ranks, Descriptor(kWorkerRegion));
  const auto next_request = [&]() -> std::optional<std::string> {
    while (!link.closed()) {
      if (auto request = link.take()) return request;
      pollfd interest = link.interest();
      poll(&interest, 1, -1);
      link.pump();
    }
    return {};
  };
  serve({.watch = {region.board(), rank},
         .ranks = ranks,
         .transport = std::bind_front(make_shm_transport, std::cref(region)),
         .next_request = next_request,
         .reply =
             [&](const std::string& reply) {
               link.post(reply);
               link.pump();
             },
         .halt = [] { _exit(static_cast<int>(ExitCode::broken)); }});
}

}  // namespace ringbench
