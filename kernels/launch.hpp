// Everything that a device can be asked to compute. A kernel with nothing to write does nothing.
#pragma once

#include "kernels/attention.hpp"
#include "kernels/launch_variant.hpp"
#include "kernels/layer.hpp"
#include "kernels/rowwise.hpp"
