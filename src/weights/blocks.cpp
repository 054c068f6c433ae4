#include "weights/blocks.h"

namespace brasa {
namespace {

template <int kRun>
void pack_nibbles(const int8_t* codes, uint8_t* bytes) {
  for (int i = 0; i < kRun; ++i) bytes[i] = (codes[i] & 15) | (codes[i + kRun] & 15) << 4;
}

void pack_fifth_bits(const int8_t* codes, uint8_t* bytes) {
  for (int i = 0; i < 32; ++i) bytes[i / 8] |= (codes[i] >> 4) << (i % 8);
}

}  // namespace

void BlockQ8_0::quantize(const float* values) { fit_scale(kCoding, values, scale, signed_codes); }

void BlockQ4_0::quantize(const float* values) {
  int8_t codes[32];
  fit_scale(kCoding, values, scale, codes);
  for (int8_t& code : codes) code -= kCoding.lowest;
  pack_nibbles<16>(codes, nibbles);
}

void BlockQ5_0::quantize(const float* values) {
  int8_t codes[32];
  fit_scale(kCoding, values, scale, codes);
  for (int8_t& code : codes) code -= kCoding.lowest;
  pack_nibbles<16>(codes, nibbles);
  pack_fifth_bits(codes, fifth_bits);
}

void BlockQ5_1::quantize(const float* values) {
  int8_t codes[32];
  fit_scale_and_offset(kCoding, values, scale, offset, codes);
  pack_nibbles<16>(codes, nibbles);
  pack_fifth_bits(codes, fifth_bits);
}

std::array<int8_t, 256> KGrids::fit(const Coding& coding, const float* values) {
  std::array<int8_t, 256> codes;
  uint8_t scales[8];
  uint8_t mins[8];
  fit_group_scales_and_mins(coding, values, 63, scale, min, scales, mins, codes.data());
  for (int i = 0; i < 4; ++i) {
    packed[i] = scales[i] | (scales[i + 4] >> 4) << 6;
    packed[i + 4] = mins[i] | (mins[i + 4] >> 4) << 6;
    packed[i + 8] = (scales[i + 4] & 15) | (mins[i + 4] & 15) << 4;
  }
  return codes;
}

void BlockQ4_K::quantize(const float* values) {
  const auto codes = scales.fit(kCoding, values);
  for (int i = 0; i < 256; i += 64) pack_nibbles<32>(&codes[i], nibbles + i / 2);
}

void BlockQ5_K::quantize(const float* values) {
  const auto codes = scales.fit(kCoding, values);
  for (int i = 0; i < 256; i += 64) pack_nibbles<32>(&codes[i], nibbles + i / 2);
  for (int group = 0; group < 8; ++group) {
    for (int i = 0; i < 32; ++i) fifth_bits[i] |= (codes[32 * group + i] >> 4) << group;
  }
}

void BlockQ6_K::quantize(const float* values) {
  int8_t codes[256];
  fit_group_scales(kCoding, values, 127, scale, group_scales, codes);
  for (int8_t& code : codes) code -= kCoding.lowest;
  for (int i = 0; i < 256; i += 128) pack_nibbles<64>(codes + i, nibbles + i / 2);
  for (int run = 0; run < 8; ++run) {
    for (int i = 0; i < 32; ++i) top_bits[run / 4 * 32 + i] |= (codes[32 * run + i] >> 4) << (run % 4 * 2);
  }
}

}  // namespace brasa
