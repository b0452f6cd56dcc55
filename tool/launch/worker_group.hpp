// The workers of one rank count, as the coordinator reaches them: children of its own, or the
// processes that a launcher started.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tool/device/progress.hpp"

namespace ringbench {

class WorkerGroup {
 public:
  // Ends the workers, whatever they are doing.
  virtual ~WorkerGroup() = default;

  // An entry for each rank. The bytes of a long reply count as progress.
  virtual std::span<Progress> board() = 0;
  virtual std::string name(int rank) const = 0;

  virtual void post(const std::string& request) = 0;  // to all
  virtual std::optional<std::string> take(int rank) = 0;
  virtual void wait() = 0;  // for a reply, or a tenth of a second

  // Each follows the rank's name: how it was lost, and why it may be what holds up the others.
  virtual std::optional<std::string> ending(int rank) = 0;
  virtual std::optional<std::string> absence(int rank) = 0;

  // Lets idle workers free what they hold and leave by themselves.
  virtual void dismiss() = 0;
};

}  // namespace ringbench
