// Looks up the vectors of the IQ1, IQ2 and IQ3 formats, and gives them their signs.
#if defined(BRASA_SIMD_CODEBOOK) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_CODEBOOK
#undef BRASA_SIMD_CODEBOOK
#else
#define BRASA_SIMD_CODEBOOK
#endif

#include <bit>
#include <type_traits>

#include "backends/cpu/simd/bit_fields-inl.h"
#include "weights/codebooks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

// The entries of four vectors. Each has its low 8 bits in a byte of `low`, and the rest in that of `top`.
struct Entries {
  Words low;
  Words top;
};

// A block's vectors from one of the books in weights/codebooks.h, as  kFactor · value + kBias.  All are sought before
// any is used: a search is a long chain of dependent instructions, and only several side by side fill the processor.
template <const auto& kBook, int kBias, int kFactor = 1>
class Vectors {
  using Book = std::remove_cvref_t<decltype(kBook)>;
  static constexpr int kWidth = Book::kVectorWidth;
  static constexpr int kEntries = kBook.entries.size();
  static constexpr int kQuads = 256 / (4 * kWidth);

 public:
  // entries(quad) gives the Entries of vectors 4 · quad and on.
  template <class Function>
  HWY_INLINE explicit Vectors(const Function& entries) {
#if HWY_TARGET == HWY_AVX3_DL
    BRASA_UNROLL
    for (int first = 0; first < kQuads; first += kTogether) find_planes(entries, first);
#else
    BRASA_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) store_indices(entries(quad), indices_[quad]);
    asm("" : "+m"(indices_));  // or the optimizer extracts each from its register, which is slower than a load
#endif
  }

  HWY_INLINE std::array<Words, kWidth> steps(int quad) const {
    std::array<Words, kWidth> codes;
#if HWY_TARGET == HWY_AVX3_DL
    const Words front = planes_[quad][0];
    const Words back = planes_[quad][1];
    const __m512i levels = _mm512_load_si512(kLevels.data());
    BRASA_UNROLL
    for (int step = 0; step < kWidth; ++step) {
      const Words fields =
          kWidth == 8 ? bytes_at_bits(step % 2 == 0 ? front : back, 0x06040200 + 0x08080808 * (step / 2))
                      : bytes_at_bits(interleaved(front, back, step % 2), 0x0C080400 + 0x10101010 * (step / 2));
      codes[step] = {_mm512_permutexvar_epi8(fields.raw, levels)};
    }
#else
    // Plain loads, since gather instructions are slower on AMD's processors and on Intel's patched ones.
    BRASA_UNROLL
    for (int vector = 0; vector < 4; ++vector) fetch(indices_[quad], vector, &codes[vector * kWidth / 4]);
#endif
    return codes;
  }

 private:
#if HWY_TARGET == HWY_AVX3_DL
  static constexpr int kTogether = 4;

  // The low and the high byte of every entry.
  alignas(64) static constexpr auto kPlanes = [] {
    std::array<std::array<uint8_t, kEntries>, 2> planes = {};
    for (int entry = 0; entry < kEntries; ++entry) {
      for (int plane = 0; plane < 2; ++plane) planes[plane][entry] = kBook.entries[entry] >> (8 * plane) & 0xFF;
    }
    return planes;
  }();

  // By six bits, of which the lowest are a field.
  alignas(64) static constexpr auto kLevels = [] {
    std::array<uint8_t, 64> levels = {};
    for (int i = 0; i < 64; ++i) levels[i] = kFactor * kBook.levels[i % (1 << Book::kFieldBits) % 8] + kBias;
    return levels;
  }();

  // A permute reads a page of 128 bytes. It replaces the indices that lie in that page, and leaves the others.
  template <class Function>
  HWY_INLINE void find_planes(const Function& entries, int first) {
    Words pages[kTogether];
    Words found[kTogether][2];
    BRASA_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      const Entries quad = entries(first + i);
      pages[i] = hn::Or(hn::Add(quad.top, quad.top), bits(quad.low, 7, 1));
      found[i][0] = found[i][1] = quad.low;
    }
    HWY_UNROLL(2)
    for (int page = 0; page < kEntries / 128; ++page) {
      for_each_in_tile<2, kTogether>([&](int plane, int i) BRASA_INLINE_LAMBDA {
        const __mmask64 inside = _mm512_cmpeq_epi8_mask(pages[i].raw, every_byte(page).raw);
        const uint8_t* bytes = &kPlanes[plane][128 * page];
        found[i][plane].raw = _mm512_mask2_permutex2var_epi8(_mm512_load_si512(bytes), found[i][plane].raw, inside,
                                                             _mm512_load_si512(bytes + 64));
      });
    }
    for_each_in_tile<2, kTogether>([&](int plane, int i)
                                       BRASA_INLINE_LAMBDA { planes_[first + i][plane] = found[i][plane]; });
  }

  // The whole entries of vectors `first` and `first + 2`.
  static HWY_INLINE Words interleaved(Words front, Words back, int first) {
    return hn::BitwiseIfThenElse(hn::Set(kWords, 0x00FF00FF), moved(front, 8 * first, 0), moved(back, 8 * first, 8));
  }

  Words planes_[kQuads][2];
#else
  using Index = std::conditional_t<kEntries == 256, uint8_t, uint16_t>;
  using Vector = std::conditional_t<kWidth == 8, uint64_t, uint32_t>;

  static constexpr auto kVectors = [] {
    auto values = kBook.values();
    for (int8_t& value : values) value = static_cast<int8_t>(kFactor * value + kBias);
    return std::bit_cast<std::array<Vector, kEntries> >(values);
  }();

  static HWY_INLINE void store_indices(Entries entries, Index* indices) {
    auto* bytes = reinterpret_cast<uint8_t*>(indices);
    if constexpr (sizeof(Index) == 1) {
      hn::Store(as_bytes(entries.low), kBytes, bytes);
    } else {
      hn::Store(hn::InterleaveLower(kBytes, as_bytes(entries.low), as_bytes(entries.top)), kBytes, bytes);
      hn::Store(hn::InterleaveUpper(kBytes, as_bytes(entries.low), as_bytes(entries.top)), kBytes, bytes + 4 * kLanes);
    }
  }

  // Interleaving works within 128 bits, so it parts each four rows into two and two.
  static HWY_INLINE Vector vector_of(const Index* indices, int row, int vector) {
    const int place = sizeof(Index) == 1 ? row : row / 2 % 2 * (kLanes / 2) + row / 4 * 2 + row % 2;
    return kVectors[indices[4 * place + vector]];
  }

  static HWY_INLINE void fetch(const Index* indices, int vector, Words* codes) {
    // For whole vectors of 8, the first half has rows 0, 1, 4, 5 and the second 2, 3, 6, 7.
    const hn::ScalableTag<Vector> tag;
    constexpr int kPerHalf = 4 * kLanes / kWidth;
    Words halves[kWidth / 4];
    BRASA_UNROLL
    for (int half = 0; half < kWidth / 4; ++half) {
      HWY_ALIGN Vector lanes[kPerHalf];
      BRASA_UNROLL
      for (int i = 0; i < kPerHalf; ++i) {
        lanes[i] = vector_of(indices, kWidth == 4 ? i : i / 2 * 4 + 2 * half + i % 2, vector);
      }
      halves[half] = hn::BitCast(kWords, hn::Load(tag, lanes));
    }
    if constexpr (kWidth == 4) {
      codes[0] = halves[0];
    } else {
      const Words even_rows = hn::InterleaveLower(kWords, halves[0], halves[1]);
      const Words odd_rows = hn::InterleaveUpper(kWords, halves[0], halves[1]);
      codes[0] = hn::InterleaveLower(kWords, even_rows, odd_rows);
      codes[1] = hn::InterleaveUpper(kWords, even_rows, odd_rows);
    }
  }

  HWY_ALIGN Index indices_[kQuads][4 * kLanes];
#endif
};

// Negates the values of a step whose bits in `signs` are set. The codes are values plus kBias.
template <int kBias>
HWY_INLINE Words with_signs(Words codes, Words signs, int step) {
  const ByteMask negative = step_bits(signs, step);
#if HWY_TARGET == HWY_AVX3_DL
  return as_words(hn::MaskedSubOr(as_bytes(codes), negative, as_bytes(every_byte(2 * kBias)), as_bytes(codes)));
#else
  const Words ones = as_words(hn::VecFromMask(kBytes, negative));
  return add_bytes(hn::Xor(codes, ones), hn::And(ones, every_byte(2 * kBias + 1)));
#endif
}

// In every byte, adds to seven signs the eighth that makes the number of minus signs even.
HWY_INLINE Words even_signs(Words sevens) {
#if HWY_TARGET == HWY_AVX3_DL
  return {_mm512_gf2p8affine_epi64_epi8(sevens.raw, _mm512_set1_epi64(0x010204081020407F), 0)};
#else
  Words parity = hn::Xor(sevens, hn::ShiftLeft<4>(sevens));
  parity = hn::Xor(parity, hn::ShiftLeft<2>(parity));
  parity = hn::Xor(parity, hn::ShiftLeft<1>(parity));
  return hn::Or(sevens, bits(parity, 7, 1, 7));
#endif
}

// 2 s + 1, for the s in `count` bits from bit `from`.
HWY_INLINE Ints odd_scale(Words words, int from, int count) {
  return hn::BitCast(kInts, hn::Or(field(words, from, count, 1), hn::Set(kWords, 1)));
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
