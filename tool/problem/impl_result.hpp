// What a result holds beyond an algorithm's, if its case ran a user's function (--impl).
#pragma once

#include "tool/problem/case.hpp"

namespace ringbench {

enum class Outcome {
  right,
  wrong,
  unsupported,  // It was not judged: the function declined the case, or the machine cannot run it.
  crashed,
  hung,
};

// Where some ranks were when the function crashed or hung. Ranks with the same text share one.
struct Traceback {
  std::vector<int> ranks;  // They are counted in the world.
  std::string text;        // It has several lines, as Python prints them, and may hold any bytes.
};

// The smallest case that was found to fail as a larger one did.
struct Smallest {
  Case c;
  std::string command;  // It runs that case alone.
  std::string reason;
  std::vector<std::string> diagnosis;
};

struct ImplResult {
  Outcome outcome = Outcome::unsupported;
  // A few words that tell this failure from others, and do not change with the case's size.
  // Examples are "out", "dk, dv", "changes k", "shape of out", "KeyError at mine.py:12" and "at
  // mine.py:30".
  std::string symptom;
  bool changed_inputs = false;
  std::vector<Traceback> tracebacks;

  // One function's failures that seem to have one cause share this number, which counts from 1.
  int kind = 0;
  std::optional<Smallest> smallest;  // Only the first failure of a kind has one.

  bool failed() const { return outcome != Outcome::right && outcome != Outcome::unsupported; }
};

}  // namespace ringbench
