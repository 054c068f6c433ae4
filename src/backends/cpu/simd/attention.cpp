// Attention to one segment of the paged cache. Scores and weighted values are the same product with a plane.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/simd/entry_points-inl.h"
#include "backends/cpu/simd/vectors-inl.h"
#include "base/arithmetic.h"
#include "base/half.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
constexpr int kTileRows = 6;
constexpr float kNoScore = -std::numeric_limits<float>::infinity();

template <class Function>
HWY_INLINE void with_element(CacheType type, const Function& function) {
  type == CacheType::kF16 ? function.template operator()<Half>() : function.template operator()<float>();
}

template <class Element>
HWY_INLINE Element* plane_at(std::byte* start, const CachedHead& head, int page) {
  return reinterpret_cast<Element*>(start + head.pages[page] * head.page_bytes);
}

template <class Element>
HWY_INLINE Element to_element(float value) {
  constexpr float kLargestHalf = 65504;
  return static_cast<Element>(sizeof(Element) == 2 ? std::clamp(value, -kLargestHalf, kLargestHalf) : value);
}

HWY_INLINE Floats load_elements(const float* from) { return load(from); }
HWY_INLINE Floats load_elements(const Half* from) {
  const hn::Rebind<hwy::float16_t, decltype(kFloats)> halves;
  return hn::PromoteTo(kFloats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
}

template <class Element>
struct Plane {
  const Element* elements;  // [depth][kPlaneWidth]
  int depth;
  const Element* next;  // fetched meanwhile: pages lie apart, where the processor's prefetcher does not look
};

template <int kRows, bool kPrefetch, class Element>
HWY_INLINE void multiply_tile(Buffer left, const Plane<Element>& plane, int column, bool add, Buffer output) {
  Floats sums[kTileVectors][kRows];
  for_each_in_tile<kTileVectors, kRows>([&](int v, int r) BRASA_INLINE_LAMBDA {
    sums[v][r] = add ? load(output[r] + column + v * kLanes) : hn::Zero(kFloats);
  });
  HWY_UNROLL(2)
  for (int k = 0; k < plane.depth; ++k) {
    if constexpr (kPrefetch) {
      BRASA_UNROLL
      for (int at = 0; at < kPlaneWidth; at += kCacheLine / sizeof(Element)) {
        __builtin_prefetch(plane.next + k * kPlaneWidth + at, 0, 2);
      }
    }
    for_each_in_tile<kTileVectors, kRows>([&](int v, int r) BRASA_INLINE_LAMBDA {
      const Floats right = load_elements(plane.elements + k * kPlaneWidth + column + v * kLanes);
      sums[v][r] = hn::MulAdd(splat(left[r][k]), right, sums[v][r]);
    });
  }
  for_each_in_tile<kTileVectors, kRows>(
      [&](int v, int r) BRASA_INLINE_LAMBDA { store(sums[v][r], output[r] + column + v * kLanes); });
}

// output[rows][kPlaneWidth] = or += left[rows][depth] · plane
template <class Element>
HWY_NOINLINE void multiply_plane(Buffer left, int rows, const Plane<Element>& plane, bool add, Buffer output) {
  const int tile_rows = divide_up(rows, divide_up(rows, kTileRows));  // 8 rows go as 4 + 4, since 2 would idle
  for (int column = 0; column < kPlaneWidth; column += kTileVectors * kLanes) {
    for (int row = 0; row < rows; row += tile_rows) {
      with_constant<kTileRows>(std::min(tile_rows, rows - row), [&]<int kRows>() BRASA_INLINE_LAMBDA {
        if (row == 0 && column == 0) return multiply_tile<kRows, true>(left, plane, 0, add, output);
        multiply_tile<kRows, false>(left.from(row), plane, column, add, output.from(row));
      });
    }
  }
}

// Turns the first `visible` of `count` scores into weights, and the rest into zeros.
HWY_INLINE void weigh(float* scores, int visible, int count, float* partial) {
  const int vector_end = round_up(visible, kLanes);
  std::fill(scores + visible, scores + vector_end, kNoScore);
  Floats largest = splat(kNoScore);
  for (int at = 0; at < vector_end; at += kLanes) largest = hn::Max(largest, load(scores + at));
  largest = hn::MaxOfLanes(kFloats, largest);
  Floats sum = hn::Zero(kFloats);
  for (int at = 0; at < vector_end; at += kLanes) {
    const Floats weights = hn::Exp(kFloats, hn::Sub(load(scores + at), largest));
    store(weights, scores + at);
    sum = hn::Add(sum, weights);
  }
  if (vector_end < count) std::fill(scores + vector_end, scores + count, 0.0F);
  partial[kPartialLargest] = hn::GetLane(largest);
  partial[kPartialSum] = hn::ReduceSum(kFloats, sum);
}

}  // namespace

void cache_position(const CachedHead& head, int position, const float* key, const float* value) {
  const int page = position / kPageTokens;
  const int slot = position % kPageTokens;
  with_element(head.types.keys, [&]<class Element>() {
    Element* column = plane_at<Element>(head.keys, head, page) + slot;
    for (int i = 0; i < head.size; ++i) column[i * kPlaneWidth] = to_element<Element>(key[i]);
  });
  with_element(head.types.values, [&]<class Element>() {
    for (int first = 0; first < head.size; first += kPlaneWidth) {
      Element* row = plane_at<Element>(head.values, head, page) + first * kPageTokens + slot * kPlaneWidth;
      const int count = std::min(kPlaneWidth, head.size - first);
      for (int i = 0; i < count; ++i) row[i] = to_element<Element>(value[first + i]);
    }
  });
}

void attend_segment(const CachedHead& head, int segment, Buffer queries, std::span<const int> positions, float* scores,
                    Buffer partials) {
  const int rows = static_cast<int>(positions.size());
  const int start = segment * kSegmentTokens;
  const int count = std::min(kSegmentTokens, positions.back() + 1 - start);
  const int first_page = start / kPageTokens;
  const int pages = divide_up(count, kPageTokens);
  const int last_page = positions.back() / kPageTokens;
  const Buffer weights = {.data = scores, .stride = kSegmentTokens};

  with_element(head.types.keys, [&]<class Element>() {
    for (int page = 0; page < pages; ++page) {
      const Element* next = page + 1 < pages ? plane_at<Element>(head.keys, head, first_page + page + 1)
                                             : plane_at<Element>(head.values, head, first_page);
      const Plane<Element> keys = {plane_at<Element>(head.keys, head, first_page + page), head.size, next};
      multiply_plane(queries, rows, keys, false, weights.from(0, page * kPageTokens));
    }
  });
  for (int row = 0; row < rows; ++row) {
    weigh(weights[row], std::clamp(positions[row] + 1 - start, 0, count), count, partials[row]);
  }
  with_element(head.types.values, [&]<class Element>() {
    for (int page = 0; page < pages; ++page) {
      const Element* values = plane_at<Element>(head.values, head, first_page + page);
      const Element* next = plane_at<Element>(page + 1 < pages ? head.values : head.keys, head,
                                              std::min(first_page + page + 1, last_page));
      const int depth = std::min(kPageTokens, count - page * kPageTokens);
      for (int first = 0; first < head.size; first += kPlaneWidth) {
        const Plane<Element> plane = {values + first * kPageTokens, depth, next + first * kPageTokens};
        multiply_plane(weights.from(0, page * kPageTokens), rows, plane, page > 0,
                       partials.from(0, kPartialValues + first));
      }
    }
  });
}

void merge_partial(float* total, const float* partial, int size) {
  if (partial[kPartialSum] == 0) return;  // the segment lies after this query
  const float rise = partial[kPartialLargest] - total[kPartialLargest];
  const float ratio = std::exp(-std::abs(rise));
  const float old_scale = rise > 0 ? ratio : 1;
  const float new_scale = rise > 0 ? 1 : ratio;
  if (rise > 0) total[kPartialLargest] = partial[kPartialLargest];
  total[kPartialSum] = total[kPartialSum] * old_scale + partial[kPartialSum] * new_scale;
  for (int at = kPartialValues; at < kPartialValues + size; at += kLanes) {
    store(hn::MulAdd(load(partial + at), splat(new_scale), hn::Mul(load(total + at), splat(old_scale))), total + at);
  }
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
