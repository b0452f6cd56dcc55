// Names everything that a device can be asked to compute, without defining it. The installed Device
// interface needs no more than this. launch.hpp adds the definitions.
#pragma once

#include <variant>

namespace ringbench {

struct Attend;
struct AttendNaively;
struct AttendBackward;
struct Generate;
struct Copy;
struct MoveTokens;
struct MaxLse;
struct Weigh;
struct Normalize;
struct RowDots;
struct RmsNorm;
struct RmsNormBackward;
struct Project;
struct Rotate;

using Launch =
    std::variant<Attend, AttendNaively, AttendBackward, Generate, Copy, MoveTokens, MaxLse, Weigh,
                 Normalize, RowDots, RmsNorm, RmsNormBackward, Project, Rotate>;

}  // namespace ringbench
