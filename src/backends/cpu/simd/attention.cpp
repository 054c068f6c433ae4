// Attention to one segment of the paged cache. Scores and weighted values are the same product with a plane.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <array>
#include <limits>

#include "backends/cpu/simd/cache_types-inl.h"
#include "backends/cpu/simd/entry_points-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
constexpr int kSegmentPages = kSegmentTokens / kPageTokens;
constexpr float kNoScore = -std::numeric_limits<float>::infinity();

template <class Cache>
HWY_INLINE auto* cells_at(std::byte* start, const CachedHead& head, int page) {
  return reinterpret_cast<typename Cache::Cell*>(start + head.pages[page] * head.page_bytes);
}

// A plane of each of some pages, as one matrix of `depth` rows.
template <class Cache>
struct Planes {
  using Cell = typename Cache::Cell;

  const Cell* const* pages;
  const Cell* const* ahead;  // as many pages whose same cells are fetched meanwhile, or null
  int offset;                // of the plane in a page's cells
  int page_depth;
  int depth;
};

// output[kRows][kPlaneWidth] = left[kRows][depth] · planes
template <int kRows, class Cache>
HWY_NOINLINE void multiply(const Buffer& left, const Planes<Cache>& planes, const Buffer& output) {
  using Sums = typename Cache::Sums;
  constexpr int kTileColumns = kTileVectors * kLanes;
  HWY_UNROLL(1)
  for (int column = 0; column < kPlaneWidth; column += kTileColumns) {
    Sums sums[kTileVectors][kRows];
    for_each_in_tile<kTileVectors, kRows>([&](int v, int r)
                                              BRASA_INLINE_LAMBDA { sums[v][r] = hn::Zero(hn::DFromV<Sums>()); });
    for (int page = 0, first = 0; first < planes.depth; ++page, first += planes.page_depth) {
      const int depth = std::min(planes.page_depth, planes.depth - first);
      const auto* cells = planes.pages[page] + planes.offset + column;
      const auto* ahead = planes.ahead != nullptr ? planes.ahead[page] + planes.offset + column * depth : nullptr;
      HWY_UNROLL(1)
      for (int k = 0; k < depth; ++k) {
        if (ahead != nullptr) {
          BRASA_UNROLL
          for (int at = 0; at < kTileColumns; at += kCacheLine / sizeof(*ahead))
            __builtin_prefetch(ahead + k * kTileColumns + at);
        }
        for_each_in_tile<kTileVectors, kRows>([&](int v, int r) BRASA_INLINE_LAMBDA {
          sums[v][r] = Cache::step(sums[v][r], left[r] + first + k, Cache::right(cells + k * kPlaneWidth + v * kLanes));
        });
      }
    }
    const Buffer tile = output.from(0, column);
    for_each_in_tile<kTileVectors, kRows>(
        [&](int v, int r) BRASA_INLINE_LAMBDA { store(hn::BitCast(kFloats, sums[v][r]), tile[r] + v * kLanes); });
  }
}

template <class Cache>
HWY_INLINE void multiply(int rows, const Buffer& left, const Planes<Cache>& planes, const Buffer& output) {
  with_constant<kSliceRows>(rows, [&]<int kRows>() BRASA_INLINE_LAMBDA { multiply<kRows>(left, planes, output); });
}

// One call of attend_segment. Pages lie apart, where the processor's prefetcher does not look, so the first slice of a
// tile fetches the values while it reads the keys, and the next segment's keys while it reads the values.
class Segment {
 public:
  HWY_INLINE Segment(const CachedHead& head, int index, const Slice& slice)
      : head_(head),
        slice_(slice),
        rows_(static_cast<int>(slice.positions.size())),
        start_(index * kSegmentTokens),
        count_(visible(rows_ - 1)),
        pages_(divide_up(count_, kPageTokens)),
        weights_{.data = slice.scores, .stride = kScoreStride} {}

  // Leaves each row's weights, with zeros for the positions that it may not see.
  template <class Cache>
  HWY_INLINE void weigh() const {
    const auto keys = pages_from<Cache>(head_.keys, start_);
    const auto values = pages_from<Cache>(head_.values, start_);
    const int size = head_.size;
    for (int page = 0; page < pages_; ++page) {
      const Planes<Cache> plane = {.pages = &keys[page],
                                   .ahead = slice_.is_first ? &values[page] : nullptr,
                                   .offset = 0,
                                   .page_depth = size / Cache::kPerCell,
                                   .depth = size / Cache::kPerCell};
      multiply(rows_, slice_.queries, plane, weights_.from(0, page * kPageTokens));
    }
    // Every row's largest score is found before any is needed, which hides the wait for each.
    for (int row = 0; row < rows_; ++row) {
      float* scores = weights_[row];
      const float* query = slice_.queries[row];
      Floats largest = splat(kNoScore);
      for_each_vector(visible(row), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
        Floats score = Cache::scores(load(scores + at), query, keys[at / kPageTokens], size, at % kPageTokens);
        if (lanes < kLanes) score = hn::IfThenElse(hn::FirstN(kFloats, lanes), score, splat(kNoScore));
        store(score, scores + at);
        largest = hn::Max(largest, score);
      });
      slice_.partials[row][kPartialLargest] = hn::ReduceMax(kFloats, largest);
    }
    for (int row = 0; row < rows_; ++row) {
      float* scores = weights_[row];
      const Floats largest = splat(slice_.partials[row][kPartialLargest]);
      const int end = round_up(visible(row), kLanes);
      Floats sum = hn::Zero(kFloats);
      for (int at = 0; at < end; at += kLanes) {
        const Floats weights = power_of_two(hn::Sub(load(scores + at), largest));
        store(weights, scores + at);
        sum = hn::Add(sum, weights);
      }
      if (end < count_) std::fill(scores + end, scores + count_, 0.0F);
      slice_.partials[row][kPartialSum] = hn::ReduceSum(kFloats, sum);
    }
  }

  template <class Cache>
  HWY_INLINE void sum_values() const {
    const auto values = pages_from<Cache>(head_.values, start_);
    const auto next_keys = pages_from<Cache>(head_.keys, start_ + kSegmentTokens);
    const int size = head_.size;
    float units[kSliceRows];
    for (int row = 0; row < rows_; ++row) {
      units[row] = Cache::encode_weights({weights_[row], weights_[row] + visible(row)}, values.data(), size);
    }
    constexpr int kPageDepth = kPageTokens / Cache::kPerCell;
    for (int first = 0; first < size; first += kPlaneWidth) {
      const Planes<Cache> planes = {.pages = values.data(),
                                    .ahead = slice_.is_first ? next_keys.data() : nullptr,
                                    .offset = first * kPageDepth,
                                    .page_depth = kPageDepth,
                                    .depth = divide_up(count_, Cache::kPerCell)};
      multiply(rows_, weights_, planes, slice_.partials.from(0, kPartialValues + first));
    }
    for (int row = 0; row < rows_; ++row) {
      float* sums = slice_.partials[row] + kPartialValues;
      Cache::finish_values({sums, sums + size}, units[row]);
    }
  }

 private:
  HWY_INLINE int visible(int row) const { return std::clamp(slice_.positions[row] + 1 - start_, 0, kSegmentTokens); }

  // A segment's pages. The last one that the slice sees stands in for those after it.
  template <class Cache>
  HWY_INLINE auto pages_from(std::byte* start, int position) const {
    std::array<const typename Cache::Cell*, kSegmentPages> pages;
    for (int page = 0; page < kSegmentPages; ++page) {
      pages[page] =
          cells_at<Cache>(start, head_, std::min(position / kPageTokens + page, slice_.positions.back() / kPageTokens));
    }
    return pages;
  }

  const CachedHead& head_;
  const Slice& slice_;
  int rows_;
  int start_;
  int count_;  // positions that the last row sees
  int pages_;
  Buffer weights_;
};

}  // namespace

void cache_position(const CachedHead& head, int position, const float* key, const float* value) {
  const int page = position / kPageTokens;
  const int slot = position % kPageTokens;
  with_cache(head.types.keys, [&]<class Cache>() {
    Cache::store_key({key, key + head.size}, cells_at<Cache>(head.keys, head, page), slot);
  });
  with_cache(head.types.values, [&]<class Cache>() {
    Cache::store_value({value, value + head.size}, cells_at<Cache>(head.values, head, page), slot);
  });
}

void encode_query(CacheType keys, std::span<float> query) {
  with_cache(keys, [&]<class Cache>() { Cache::encode_query(query); });
}

void attend_segment(const CachedHead& head, int index, const Slice& slice) {
  const Segment segment(head, index, slice);
  with_cache(head.types.keys, [&]<class Cache>() { segment.weigh<Cache>(); });
  with_cache(head.types.values, [&]<class Cache>() { segment.sum_values<Cache>(); });
}

void merge_partials(Buffer totals, Buffer partials, int rows, int size) {
  for (int row = 0; row < rows; ++row) {
    float* total = totals[row];
    const float* partial = partials[row];
    if (partial[kPartialSum] == 0) continue;  // the segment lies after this query
    const Floats old_largest = splat(total[kPartialLargest]);
    const Floats new_largest = splat(partial[kPartialLargest]);
    const Floats largest = hn::Max(old_largest, new_largest);
    const Floats old_scale = power_of_two(hn::Sub(old_largest, largest));
    const Floats new_scale = power_of_two(hn::Sub(new_largest, largest));
    const auto merged = [&](Floats old_part, Floats new_part) BRASA_INLINE_LAMBDA {
      return hn::MulAdd(new_part, new_scale, hn::Mul(old_part, old_scale));
    };
    total[kPartialLargest] = hn::GetLane(largest);
    total[kPartialSum] = hn::GetLane(merged(splat(total[kPartialSum]), splat(partial[kPartialSum])));
    for (int at = kPartialValues; at < kPartialValues + size; at += kLanes) {
      store(merged(load(total + at), load(partial + at)), total + at);
    }
  }
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
