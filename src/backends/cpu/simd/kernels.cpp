// Gathers each target's kernels into a table, and chooses among the tables.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/kernels.cpp"
#include <hwy/foreach_target.h>

#include <boost/algorithm/string/predicate.hpp>
#include <string>

#include "backends/cpu/simd/entry_points-inl.h"
#include "base/error.h"

namespace brasa::cpu::HWY_NAMESPACE {
namespace {

const ProductKernel& product(WeightType type) {
  switch (type) {
    case WeightType::kF32:
      return kProductF32;
    case WeightType::kF16:
      return kProductF16;
    case WeightType::kBF16:
      return kProductBF16;
    case WeightType::kQ4_0:
      return kProductQ4_0;
    case WeightType::kQ5_0:
      return kProductQ5_0;
    case WeightType::kQ5_1:
      return kProductQ5_1;
    case WeightType::kQ8_0:
      return kProductQ8_0;
    case WeightType::kQ4_K:
      return kProductQ4_K;
    case WeightType::kQ5_K:
      return kProductQ5_K;
    case WeightType::kQ6_K:
      return kProductQ6_K;
  }
  HWY_UNREACHABLE;
}

constexpr Kernels kKernels = {
    .name = HWY_TARGET == HWY_AVX3_DL ? "avx512-vnni"
            : HWY_TARGET == HWY_AVX2  ? "avx2"
                                      : "baseline",
    .product = product,
    .store_sums = store_sums,
    .store_gated_sums = store_gated_sums,
    .normalize = normalize,
    .gate_by_silu = gate_by_silu,
    .gate_by_sigmoid = gate_by_sigmoid,
    .rotate = rotate,
    .cache_position = cache_position,
    .encode_query = encode_query,
    .attend_segment = attend_segment,
    .merge_partials = merge_partials,
    .convolve = convolve,
    .recur = recur,
};

}  // namespace
}  // namespace brasa::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace brasa::cpu {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> supported;
#if HWY_TARGETS & HWY_AVX3_DL
  if ((hwy::SupportedTargets() & HWY_AVX3_DL) != 0) supported.push_back(&N_AVX3_DL::kKernels);
#endif
#if HWY_TARGETS & HWY_AVX2
  if ((hwy::SupportedTargets() & HWY_AVX2) != 0) supported.push_back(&N_AVX2::kKernels);
#endif
  supported.push_back(&HWY_STATIC_DISPATCH(kKernels));
  return supported;
}

const Kernels& choose_kernels(std::string_view name) {
  std::string names;
  for (const Kernels* kernels : supported_kernels()) {
    if (name.empty() || boost::iequals(name, kernels->name)) return *kernels;
    names += std::format("{}{}", names.empty() ? "" : ", ", kernels->name);
  }
  throw Error("no kernels named '{}' run on this processor; it runs {}", name, names);
}

}  // namespace brasa::cpu
#endif
