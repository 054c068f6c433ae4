// Attention to one segment of the paged cache. Scores and weighted values are the same product, with a plane
// or with a square.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <array>
#include <limits>

#include "backends/cpu/simd/cache_squares-inl.h"
#include "backends/cpu/simd/cache_types-inl.h"
#include "backends/cpu/simd/entry_points-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
constexpr int kSegmentPages = kSegmentTokens / kPageTokens;
constexpr int kPagesAhead = 2;  // of the square being read, for the one being fetched
constexpr float kNoScore = -std::numeric_limits<float>::infinity();

HWY_INLINE std::byte* in_page(std::byte* start, const CachedHead& head, int page) {
  return start + head.pages[page] * head.page_bytes;
}

template <class Cache>
HWY_INLINE auto* cells_at(std::byte* start, const CachedHead& head, int page) {
  return reinterpret_cast<typename Cache::Cell*>(in_page(start, head, page));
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
// tile fetches what comes next while it multiplies.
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

  template <class Cache>
  HWY_INLINE void score() const {
    const auto keys = pages_from<Cache>(head_.keys, start_);
    const auto ahead = has_one_type() ? pages_from<Cache>(head_.values, start_)
                                      : pages_from<Cache>(head_.keys, start_ + kSegmentTokens);
    const int size = head_.size;
    for (int page = 0; page < pages_; ++page) {
      const Planes<Cache> plane = {.pages = &keys[page],
                                   .ahead = slice_.is_first ? &ahead[page] : nullptr,
                                   .offset = 0,
                                   .page_depth = size / Cache::kPerCell,
                                   .depth = size / Cache::kPerCell};
      multiply(rows_, slice_.queries, plane, weights_.from(0, page * kPageTokens));
    }
    finish_scores([&, queries = slice_.queries](Floats sums, int row, size_t at) BRASA_INLINE_LAMBDA {
      return Cache::scores(sums, queries[row], keys[at / kPageTokens], size, at % kPageTokens);
    });
  }

  HWY_INLINE void score_quantized() const {
    float anchors[kSegmentPages][kSliceRows] = {};  // the scores of each page's first key
    for_each_square<Side::kKeys>([&](const Square& square, int page, int dimension) BRASA_INLINE_LAMBDA {
      multiply_square<Side::kKeys>(rows_, slice_.queries.from(0, dimension), square, dimension > 0,
                                   weights_.from(0, page * kPageTokens));
      // An error in an anchor's score moves a whole page's. Only beside byte keys is the query's share of it large.
      if (!is_packed(head_.types.keys)) {
        multiply_anchor(rows_, slice_.queries.from(0, dimension + kOperandWidth), square, anchors[page]);
      }
    });
    HWY_ALIGN float shares[kSegmentTokens];  // of its page's anchor, that each key was stored without
    for (int page = 0; page < pages_; ++page) {
      const auto* scales = reinterpret_cast<const Half*>(in_page(head_.keys, head_, start_ / kPageTokens + page));
      BRASA_UNROLL
      for (int at = 0; at < kPageTokens; at += kLanes) {
        store(hn::IfNegativeThenElseZero(widened(scales + at), splat(kAnchorShare)), shares + page * kPageTokens + at);
      }
      for (int row = 0; row < rows_; ++row) {
        float& score = weights_[row][page * kPageTokens];
        score += anchors[page][row];
        anchors[page][row] = score;
      }
    }
    finish_scores([&](Floats scores, int row, size_t at) BRASA_INLINE_LAMBDA {
      return hn::MulAdd(load(shares + at), splat(anchors[at / kPageTokens][row]), scores);
    });
  }

  // Turns each row's scores into weights, with zeros for the positions of its pages that it may not see.
  HWY_INLINE void weigh() const {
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
      std::fill(scores + end, scores + pages_ * kPageTokens, 0.0F);
      slice_.partials[row][kPartialSum] = hn::ReduceSum(kFloats, sum);
    }
  }

  template <class Cache>
  HWY_INLINE void sum_values() const {
    const auto values = pages_from<Cache>(head_.values, start_);
    const auto ahead = pages_from<Cache>(has_one_type() ? head_.keys : head_.values, start_ + kSegmentTokens);
    const int size = head_.size;
    float units[kSliceRows];
    for (int row = 0; row < rows_; ++row) {
      units[row] = Cache::encode_weights({weights_[row], weights_[row] + visible(row)}, values.data(), size);
    }
    constexpr int kPageDepth = kPageTokens / Cache::kPerCell;
    for (int first = 0; first < size; first += kPlaneWidth) {
      const Planes<Cache> planes = {.pages = values.data(),
                                    .ahead = slice_.is_first ? ahead.data() : nullptr,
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

  HWY_INLINE void sum_quantized_values() const {
    // Beside quantized keys or packed values, the rounding of weights to a byte is the lesser error.
    const bool is_fine = !cache_format(head_.types.keys).is_quantized && !is_packed(head_.types.values);
    for_each_square<Side::kValues>([&](const Square& square, int page, int dimension) BRASA_INLINE_LAMBDA {
      if (is_fine) {
        add_weighted<WeightPart::kHigh>(square, page, dimension);
        add_weighted<WeightPart::kLow>(square, page, dimension);
      } else {
        add_weighted<WeightPart::kWhole>(square, page, dimension);
      }
    });
  }

 private:
  template <WeightPart kPart>
  HWY_INLINE void add_weighted(const Square& square, int page, int dimension) const {
    HWY_ALIGN float encoded[kSliceRows * kOperandWidth];
    const Buffer operands = {.data = encoded, .stride = kOperandWidth};
    for (int row = 0; row < rows_; ++row) {
      encode_weights<kPart>(weights_[row] + page * kPageTokens, square.scales, operands[row]);
    }
    multiply_square<Side::kValues>(rows_, operands, square, page > 0 || kPart == WeightPart::kLow,
                                   slice_.partials.from(0, kPartialValues + dimension));
  }

  HWY_INLINE int visible(int row) const { return std::clamp(slice_.positions[row] + 1 - start_, 0, kSegmentTokens); }

  // Then the values are as large as the keys, and each can be fetched in step with reading the other.
  HWY_INLINE bool has_one_type() const { return head_.types.keys == head_.types.values; }

  // The last page that the slice sees stands in for those after it.
  HWY_INLINE int seen_page(int page) const { return std::min(page, slice_.positions.back() / kPageTokens); }

  template <class Cache>
  HWY_INLINE std::array<const typename Cache::Cell*, kSegmentPages> pages_from(std::byte* start, int position) const {
    std::array<const typename Cache::Cell*, kSegmentPages> pages;
    for (int page = 0; page < kSegmentPages; ++page) {
      pages[page] = cells_at<Cache>(start, head_, seen_page(position / kPageTokens + page));
    }
    return pages;
  }

  // Calls function(square, page of the segment, first dimension).
  template <Side kSide, class Function>
  HWY_INLINE void for_each_square(const Function& function) const {
    constexpr bool kIsKeys = kSide == Side::kKeys;
    const CacheType type = kIsKeys ? head_.types.keys : head_.types.values;
    std::byte* const start = kIsKeys ? head_.keys : head_.values;
    const int size = stored_size(type, head_.size);
    const size_t bytes = square_bytes(type);
    const int planes = is_packed(type) ? bit_planes(type) : 0;
    for (int page = 0; page < pages_; ++page) {
      const std::byte* stored = in_page(start, head_, start_ / kPageTokens + page);
      const std::byte* ahead = in_page(start, head_, seen_page(start_ / kPageTokens + page + kPagesAhead));
      for (int dimension = 0; dimension < size; dimension += kPlaneWidth, stored += bytes, ahead += bytes) {
        Square square = {.scales = reinterpret_cast<const Half*>(stored), .levels = stored + kScaleBytes};
        if (slice_.is_first) {
          for (int at = 0; at < kScaleBytes; at += kCacheLine) __builtin_prefetch(ahead + at);
        }
        if (planes > 0) {
          std::byte* levels =
              slice_.unpacked + (((kIsKeys ? 0 : kSegmentPages) + page) * size + dimension) * kPageTokens;
          if (slice_.is_first) unpack_square(planes, square.levels, ahead + kScaleBytes, level_offset(kSide), levels);
          square.levels = levels;
        } else if (slice_.is_first) {
          square.ahead = ahead + kScaleBytes;
        }
        function(square, page, dimension);
      }
    }
  }

  // Applies finish(sums, row, position in the segment), and masks. Every row's largest score is found before any is
  // needed, which hides the wait for each.
  template <class Finish>
  HWY_INLINE void finish_scores(const Finish& finish) const {
    for (int row = 0; row < rows_; ++row) {
      float* scores = weights_[row];
      Floats largest = splat(kNoScore);
      for_each_vector(visible(row), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
        Floats score = finish(load(scores + at), row, at);
        if (lanes < kLanes) score = hn::IfThenElse(hn::FirstN(kFloats, lanes), score, splat(kNoScore));
        store(score, scores + at);
        largest = hn::Max(largest, score);
      });
      slice_.partials[row][kPartialLargest] = hn::ReduceMax(kFloats, largest);
    }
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
  const std::span keys(key, stored_size(head.types.keys, head.size));
  const std::span values(value, stored_size(head.types.values, head.size));
  with_cache(
      head.types.keys, [&]<class Cache>() { Cache::store_key(keys, cells_at<Cache>(head.keys, head, page), slot); },
      [&] { quantize_key(head.types.keys, keys, in_page(head.keys, head, page), slot); });
  with_cache(
      head.types.values,
      [&]<class Cache>() { Cache::store_value(values, cells_at<Cache>(head.values, head, page), slot); },
      [&] { quantize_value(head.types.values, values, in_page(head.values, head, page), slot); });
}

void encode_query(CacheType keys, std::span<float> query) {
  with_cache(keys, [&]<class Cache>() { Cache::encode_query(query); }, [&] { quantize_query(query); });
}

void attend_segment(const CachedHead& head, int index, const Slice& slice) {
  const Segment segment(head, index, slice);
  with_cache(head.types.keys, [&]<class Cache>() { segment.score<Cache>(); }, [&] { segment.score_quantized(); });
  segment.weigh();
  with_cache(
      head.types.values, [&]<class Cache>() { segment.sum_values<Cache>(); }, [&] { segment.sum_quantized_values(); });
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
