// What the files of products define for the others, per target.
#if defined(BRASA_SIMD_PRODUCT_LISTS) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_PRODUCT_LISTS
#undef BRASA_SIMD_PRODUCT_LISTS
#else
#define BRASA_SIMD_PRODUCT_LISTS
#endif

#include <hwy/highway.h>

#include <span>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/chunks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

// encodings.cpp
template <class Chunk>
void encode(std::span<const float> values, std::byte* chunks, size_t stride);

template <class Chunk>
inline constexpr Encoding kEncodingOf = {
    .chunk_columns = Chunk::kColumns, .chunk_bytes = sizeof(Chunk), .encode = encode<Chunk>};

struct TypedProduct {
  WeightType type;
  ProductKernel kernel;
};
using ProductList = std::span<const TypedProduct>;

// One for each products_*.cpp.
extern const ProductList kFloatProducts, kNarrowProducts, kWideProducts, kSmallKProducts, kLevelProducts, kIq1Products,
    kIq2Products, kIq3Products, kTernaryProducts;
inline constexpr const ProductList* kProductLists[] = {&kFloatProducts,  &kNarrowProducts, &kWideProducts,
                                                       &kSmallKProducts, &kLevelProducts,  &kIq1Products,
                                                       &kIq2Products,    &kIq3Products,    &kTernaryProducts};

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
