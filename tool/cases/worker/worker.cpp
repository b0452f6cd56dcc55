#include "tool/cases/worker/worker.hpp"

#include <limits>
#include <numeric>

#include "tool/base/clock.hpp"
#include "tool/cases/protocol.hpp"
#include "tool/device/cpu_device.hpp"
#include "tool/impl/impl_worker.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/fail.hpp"
#include "tool/transport/nccl_transport.hpp"

namespace ringbench {
namespace {

class Worker {
 public:
  explicit Worker(const WorkerContext& context) : context_(context), watch_(context.watch) {}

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

  // Ends transfers that are stuck, and a user's function, which would otherwise keep a GPU busy.
  void abandon_work() {
    impl_.reset();
    if (nccl_) transport_.reset();
  }

 private:
  Rank rank() const {
    return {.index = watch_.rank,
            .count = context_.ranks,
            .device = *device_,
            .transport = *transport_};
  }

  static Reply handle(const request::ListGpus& asked) {
    GpuInventory inventory = list_gpus();
    try {
      const nccl::Api api(asked.nccl_path);
      inventory.nccl_path = api.path;
      inventory.versions["nccl"] = api.version;
    } catch (const Error& error) {
      inventory.nccl_problem = error.what();
    }
    return inventory;
  }

  Reply handle(const request::Start& start) {
    return allocating([&] { return open_device(start); });
  }

  Reply open_device(const request::Start& start) {
    placement_ = start.placement;
    // A worker times out later than the coordinator, which can see all the ranks and name the one
    // at fault.
    watch_.timeout_seconds = start.timeout_seconds + 2;
    if (placement_.device == DeviceKind::cpu) {
      device_ = make_cpu_device(placement_.kernel, placement_.threads, watch_);
    } else {
      device_ = make_cuda_device(start.gpus[watch_.rank], start.gpu_kernel.mode(), watch_);
    }
    if (placement_.transport != TransportKind::nccl) {
      transport_ = context_.make_transport(*device_, watch_);
      return {};
    }
    nccl_.emplace(start.nccl_path);
    if (watch_.rank > 0) return {};
    return nccl_->make_ids(start.hosts);
  }

  Reply handle(const request::JoinNccl& join) {
    constexpr double kLeftToTheCoordinator = std::numeric_limits<double>::infinity();
    transport_ = make_nccl_transport(*nccl_, join.ids, watch_.rank, context_.ranks, *device_,
                                     watch_, kLeftToTheCoordinator);
    return {};
  }

  // The run goes on after a case that does not fit or is refused, so its buffers are freed first.
  // Under a launcher nothing else would free them: the process stays, whatever its worker does.
  Reply allocating(const std::function<Reply()>& work) {
    try {
      return work();
    } catch (const OutOfMemory& error) {
      runner_.reset();
      return MemoryShortage{error.kind(), error.what()};
    } catch (const std::bad_alloc&) {
      runner_.reset();
      return MemoryShortage{OutOfMemory::Kind::host, "out of memory"};
    } catch (const Error& error) {
      if (error.code() == ExitCode::bad_input) runner_.reset();
      throw;
    }
  }

  Reply handle(const request::ConfirmInputs& asked) {
    confirm_inputs(asked.job, asked.record, [this] { watch_.own().advance(); });
    return {};
  }

  Reply handle(const request::Load& load) {
    runner_.reset();
    return allocating([&] {
      const Plan plan = plan_of(load.job.c);
      return runner_.emplace(load.job, plan, sample_of(load.job, plan), rank()).bytes();
    });
  }

  Reply handle(const request::Unload& /*unload*/) {
    runner_.reset();
    return {};
  }

  Reply handle(const request::Fill& fill) {
    return allocating([&] {
      if (fill.pattern) {
        runner_->fill(*fill.pattern);
      } else {
        runner_->fill_for_timing();
      }
      return Reply();
    });
  }

  Reply handle(const request::Rehearse& asked) {
    runner_.reset();
    return allocating(
        [&] { return take_turns(asked.job, *device_, asked.runs, asked.scan_outputs); });
  }

  Reply handle(const request::Check& check) { return runner_->check(check.keep_whole); }
  Reply handle(const request::Time& time) { return runner_->time(time.samples); }
  Reply handle(const request::Trace& trace) { return runner_->trace(trace.part); }
  Reply handle(const TransferProbe& probe) const { return time_transfer(rank(), probe); }
  Reply handle(const RankProbe& probe) const { return time_rank(rank(), probe); }
  Reply handle(const PairProbe& probe) const { return time_pair(rank(), probe); }

  Reply handle(const ImplRequest& request) {
    if (!impl_) impl_.emplace(watch_);
    return impl_->answer(request);
  }

  Reply handle(const request::MeasurePeak& peak) const {
    const cpu::Context context{&instruction_set_named(placement_.kernel), placement_.threads,
                               nullptr, &watch_.own().counter};
    return cpu::measure_flops(peak.dtype, context, 0.05);
  }

  Reply handle(const request::Ping& ping) {
    const bool sends = watch_.rank == ping.from;
    if (!sends && watch_.rank != ping.to) return 0.0;
    std::vector<uint32_t> numbered(ping.bytes / sizeof(uint32_t));
    std::iota(numbered.begin(), numbered.end(), ping.from);
    ping_ = device_->allocate(ping.bytes);
    device_->fill(ping_.get(), ping.bytes, 0);
    if (sends) device_->copy_now(ping_.get(), numbered.data(), ping.bytes);
    Message message{
        .kind = TransferKind::receive, .peer = ping.from, .data = ping_.get(), .bytes = ping.bytes};
    if (sends) {
      message.kind = TransferKind::send;
      message.peer = ping.to;
    }
    const std::vector<Message> group = {message};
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

  const WorkerContext& context_;
  Watch watch_;
  Placement placement_;
  std::unique_ptr<Device> device_;
  std::optional<nccl::Api> nccl_;
  std::unique_ptr<Transport> transport_;
  std::optional<RankRunner> runner_;
  Memory ping_;
  std::optional<ImplWorker> impl_;
};

}  // namespace

void serve_requests(const WorkerContext& context) {
  Worker worker(context);
  while (const auto request = context.next_request()) {
    const Reply reply = worker.answer(decode_request(*request));
    context.reply(encode(reply));
    if (!std::holds_alternative<Failure>(reply)) continue;
    worker.abandon_work();
    context.halt();
  }
}

}  // namespace ringbench
