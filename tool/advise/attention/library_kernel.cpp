#include "tool/advise/attention/library_kernel.hpp"

#include <algorithm>

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

constexpr std::string_view kFlash2Name = "FlashAttention-2";
constexpr std::string_view kFlash3Name = "FlashAttention-3";
constexpr std::string_view kFlash4Name = "FlashAttention-4";
constexpr std::string_view kTritonName = "vLLM's Triton kernel";

// Kernels are written for these families. Ampere, Ada and the RTX Blackwell cards share the first.
enum class ChipFamily { ampere_like, hopper, blackwell };

ChipFamily chip_family(const Hardware& hardware) {
  if (hardware.capability / 10 == 9) return ChipFamily::hopper;
  if (hardware.capability / 10 == 10) return ChipFamily::blackwell;
  return ChipFamily::ampere_like;
}

struct KernelDims {
  int64_t head = 0;
  int64_t value = 0;

  // These are latent attention's before decode, and the only unequal dims that kernels are built
  // for.
  bool are_192_and_128() const { return head == 192 && value == 128; }
  bool suit_blackwell() const { return head <= 128 || are_192_and_128(); }
};

KernelDims equal_dims(const KernelDims& dims) {
  const int64_t widest = std::max(dims.head, dims.value);
  return {.head = widest, .value = widest};
}

// The libraries have a kernel for some multiples of 32, from 64 up.
KernelDims padded_dims(const Case& c) {
  const auto padded = [](int64_t dim) { return std::max<int64_t>(ceil_div(dim, 32) * 32, 64); };
  const KernelDims dims{.head = padded(c.head_dim), .value = padded(c.value_dim)};
  if (dims.are_192_and_128()) return dims;
  return equal_dims(dims);
}

// This is for head dims of up to 256.
std::string_view flash_attention_for(ChipFamily family, const KernelDims& dims) {
  switch (family) {
    case ChipFamily::hopper:
      return kFlash3Name;
    case ChipFamily::blackwell:
      if (dims.suit_blackwell() || dims.head == 256) return kFlash4Name;
      break;
    case ChipFamily::ampere_like:
      break;
  }
  return kFlash2Name;
}

std::string_view latent_decode_kernel(ChipFamily family) {
  switch (family) {
    case ChipFamily::hopper:
      return "FlashMLA";
    case ChipFamily::blackwell:
      return "FlashInfer's MLA kernel";
    case ChipFamily::ampere_like:
      break;
  }
  return "vLLM's Triton MLA kernel";
}

std::string_view sparse_kernel(const Hardware& hardware, const KernelUse& use) {
  if (!use.serves || !use.latent || hardware.capability == 0) return "a sparse kernel";
  if (hardware.capability < 90) return "";
  if (chip_family(hardware) == ChipFamily::ampere_like) return "FlashInfer's sparse MLA kernel";
  return "FlashMLA's sparse kernel";
}

std::string_view serving_kernel(ChipFamily family, const Case& c, const KernelUse& use) {
  if (c.dtype == DType::fp32) return kTritonName;
  const KernelDims dims = padded_dims(c);
  const bool suits_flashinfer =
      c.head_dim == c.value_dim &&
      (c.head_dim == 64 || c.head_dim == 128 || c.head_dim == 256 || c.head_dim == 512);
  if (family == ChipFamily::blackwell && suits_flashinfer) return "TensorRT-LLM";
  // It takes a latent vector's rotary part as the key, and the rest as the value.
  if (family == ChipFamily::hopper && c.latent && c.head_dim == 576 && c.value_dim == 512)
    return kFlash3Name;
  if (family == ChipFamily::hopper && dims.head > 256 && dims.head <= 512) return kFlash4Name;
  if (dims.head <= 256) {
    const std::string_view flash = flash_attention_for(family, dims);
    const bool too_old = flash == kFlash2Name && (use.sinks || use.cache == DType::fp8);
    if (!too_old) return flash;
  }
  if (suits_flashinfer && !use.sinks) return "FlashInfer";
  return kTritonName;
}

template <class Fit>
RateBasis basis_of_head_dim(const std::vector<Fit>& fits, int64_t head_dim) {
  int64_t known = 128;
  if (!fits.empty()) known = fit_for_head_dim(fits, head_dim).head_dim;
  return known == head_dim ? RateBasis::profile : RateBasis::other_head_dim;
}

// The fits are to plain layers in bf16, and in decode also with an fp8 cache.
LibraryKernel paged_kernel(const Hardware& hardware, const Case& c, const KernelUse& use) {
  const ChipFamily family = chip_family(hardware);
  LibraryKernel kernel{.name = serving_kernel(family, c, use), .paged = true};
  const int64_t head_dim = padded_dims(c).head;
  KernelUse fitted_use;
  int64_t fitted_dim = 128;
  if (decodes(c)) {
    const DecodeFit* fit = decode_fit(hardware, use.cache);
    if (hardware.fp8_decode) fitted_use.cache = use.cache;
    fitted_dim = fit_for_head_dim(fit->head_dims, head_dim).head_dim;
  } else if (!hardware.head_dims.empty()) {
    fitted_dim = fit_for_head_dim(hardware.head_dims, head_dim).head_dim;
  }
  const Case fitted{.head_dim = fitted_dim, .value_dim = fitted_dim};
  if (fitted_dim != head_dim) kernel.basis = RateBasis::other_head_dim;
  if (serving_kernel(family, fitted, fitted_use) == kernel.name) return kernel;

  // FlashAttention-2 cannot use the newer chips' instructions.
  const bool is_outdated = kernel.name == kFlash2Name && family != ChipFamily::ampere_like;
  const bool takes_any_shape =
      kernel.name == kTritonName && (head_dim > 256 || c.dtype == DType::fp32);
  kernel.basis = RateBasis::other_kernel;
  if (!decodes(c) && (is_outdated || takes_any_shape)) kernel.basis = RateBasis::slow_kernel;
  return kernel;
}

LibraryKernel contiguous_kernel(const Hardware& hardware, const Case& c, const KernelUse& use) {
  const std::string_view library = hardware.profile.placement.kernel;
  const ChipFamily family = chip_family(hardware);
  const KernelDims dims = padded_dims(c);
  if (dims.head > 256 || c.dtype == DType::fp32)
    return {.name = "PyTorch's SDPA or FlexAttention", .basis = RateBasis::slow_kernel};
  // FlashAttention and cuDNN take chunks as documents, but have no mask of blocks.
  if (c.edges.block_causal > 0) return {.name = "FlexAttention", .basis = RateBasis::other_kernel};
  if (use.sinks && library == kFlash2Name)
    return {.name = kFlash4Name, .basis = RateBasis::other_kernel};

  const bool cudnn_lacks_it =
      use.softcap || (family == ChipFamily::blackwell && !dims.suit_blackwell());
  if (library.starts_with("cuDNN") && cudnn_lacks_it) {
    const std::string_view flash = flash_attention_for(family, dims);
    if (flash == kFlash2Name) return {.name = flash, .basis = RateBasis::slow_kernel};
    return {.name = flash, .basis = RateBasis::other_kernel};
  }
  return {.name = library, .basis = basis_of_head_dim(hardware.head_dims, dims.head)};
}

bool has_paged_fit(const Hardware& hardware, const Case& c, const KernelUse& use) {
  if (!use.serves) return false;
  if (decodes(c)) return decode_fit(hardware, use.cache) != nullptr;
  return hardware.prefill.has_value();
}

// Only these libraries' limits are known. Any other kernel is the user's, and is taken at its word.
bool names_known_library(const Hardware& hardware) {
  const std::string& kernel = hardware.profile.placement.kernel;
  return kernel.starts_with("FlashAttention-") || kernel.starts_with("cuDNN");
}

}  // namespace

const DecodeFit* decode_fit(const Hardware& hardware, DType cache) {
  if (cache == DType::fp8 && hardware.fp8_decode) return &*hardware.fp8_decode;
  if (hardware.decode) return &*hardware.decode;
  return nullptr;
}

LibraryKernel library_kernel(const Hardware& hardware, const Case& c, const KernelUse& use) {
  const bool reads_latent_cache = decodes(c) && use.latent;
  LibraryKernel kernel{.name = hardware.profile.placement.kernel,
                       .paged = has_paged_fit(hardware, c, use),
                       .head_dim = c.head_dim,
                       .value_dim = c.value_dim};
  if (reads_latent_cache) kernel.basis = RateBasis::roofline;
  if (kernel.name.empty()) kernel.name = "the profile's kernel";
  if (!names_known_library(hardware)) return kernel;

  if (use.sparse) {
    kernel.name = sparse_kernel(hardware, use);
    if (!reads_latent_cache) kernel.basis = RateBasis::other_kernel;
    return kernel;
  }
  if (reads_latent_cache) {
    kernel.name = latent_decode_kernel(chip_family(hardware));
    return kernel;
  }

  if (kernel.paged) {
    kernel = paged_kernel(hardware, c, use);
  } else if (decodes(c)) {
    kernel.basis = RateBasis::roofline;
    const bool library_lacks_it =
        padded_dims(c).head > 256 || c.dtype == DType::fp32 || use.cache == DType::fp8;
    if (library_lacks_it) kernel.name = serving_kernel(chip_family(hardware), c, use);
  } else {
    kernel = contiguous_kernel(hardware, c, use);
  }
  KernelDims dims = padded_dims(c);
  if (kernel.name == kFlash2Name) dims = equal_dims(dims);
  kernel.head_dim = dims.head;
  kernel.value_dim = dims.value;
  return kernel;
}

}  // namespace ringbench
