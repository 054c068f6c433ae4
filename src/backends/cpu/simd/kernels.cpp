// Gathers each target's kernels into a table, and chooses among the tables.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/kernels.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <string>

#include "backends/cpu/simd/entry_points-inl.h"
#include "backends/cpu/simd/product_lists-inl.h"
#include "base/error.h"

namespace brasa::cpu::HWY_NAMESPACE {
namespace {

const ProductKernel& product(WeightType type) {
  for (const ProductList* list : kProductLists) {
    const auto found = std::ranges::find(*list, type, &TypedProduct::type);
    if (found != list->end()) return found->kernel;
  }
  throw Error("no kernel for {}", format_of(type).name);
}

constexpr Kernels kKernels = {
    .name = HWY_TARGET == HWY_AVX3_DL ? "avx512-vnni"
            : HWY_TARGET == HWY_AVX2  ? "avx2"
                                      : "baseline",
    .product = product,
    .store_sums = store_sums,
    .store_gated_sums = store_gated_sums,
    .scatter_sums = scatter_sums,
    .normalize = normalize,
    .softmax = softmax,
    .sigmoid = sigmoid,
    .gate_by_silu = gate_by_silu,
    .gate_by_sigmoid = gate_by_sigmoid,
    .rotate = rotate,
    .hadamard = hadamard,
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
