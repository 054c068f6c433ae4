#include "weights/blocks.h"

#include "weights/codebook_blocks.h"

namespace brasa {
namespace {

template <int kRun>
void pack_nibbles(const int8_t* codes, uint8_t* bytes) {
  for (int i = 0; i < kRun; ++i) bytes[i] = (codes[i] & 15) | (codes[i + kRun] & 15) << 4;
}

void pack_fifth_bits(const int8_t* codes, uint8_t* bytes) {
  for (int i = 0; i < 32; ++i) bytes[i / 8] |= (codes[i] >> 4) << (i % 8);
}

// Packs 32 codes as their places among the levels.
void pack_levels(const std::array<int8_t, 16>& levels, const int8_t* codes, uint8_t* bytes) {
  int8_t places[32] = {};
  for (int place = 15; place >= 0; --place) {
    for (int i = 0; i < 32; ++i) places[i] = codes[i] == levels[place] ? place : places[i];
  }
  pack_nibbles<16>(places, bytes);
}

// Bits `first_bit` and the next of 256 codes, as block_bits::bit_pair reads them.
void pack_bit_pairs(const int8_t* codes, int first_bit, uint8_t* bytes) {
  for (int run = 0; run < 8; ++run) {
    for (int i = 0; i < 32; ++i) bytes[run / 4 * 32 + i] |= (codes[32 * run + i] >> first_bit & 3) << (run % 4 * 2);
  }
}

// Bit `bit` of 256 codes: bit r of byte i belongs to code 32 r + i.
void pack_bit_plane(const int8_t* codes, int bit, uint8_t* bytes) {
  for (int run = 0; run < 8; ++run) {
    for (int i = 0; i < 32; ++i) bytes[i] |= (codes[32 * run + i] >> bit & 1) << run;
  }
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

void BlockQ3_K::quantize(const float* values) {
  int8_t codes[256];
  int8_t group_scales[16];
  fit_group_scales(kCoding, values, 31, scale, group_scales, codes);
  for (int8_t& code : codes) code -= kCoding.lowest;
  pack_bit_pairs(codes, 0, bit_pairs);
  pack_bit_plane(codes, 2, third_bits);
  for (int8_t& group_scale : group_scales) group_scale += 32;
  pack_nibbles<8>(group_scales, scale_nibbles);
  for (int group = 0; group < 16; ++group) scale_top_bits[group % 4] |= group_scales[group] >> 4 << (group / 4 * 2);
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
  pack_bit_plane(codes.data(), 4, fifth_bits);
}

void BlockQ6_K::quantize(const float* values) {
  int8_t codes[256];
  fit_group_scales(kCoding, values, 127, scale, group_scales, codes);
  for (int8_t& code : codes) code -= kCoding.lowest;
  for (int i = 0; i < 256; i += 128) pack_nibbles<64>(codes + i, nibbles + i / 2);
  pack_bit_pairs(codes, 4, top_bits);
}

void BlockIQ4_NL::quantize(const float* values) {
  int8_t codes[32];
  fit_scale(kCoding, values, scale, codes);
  pack_levels(kIq4Levels, codes, nibbles);
}

void BlockIQ4_XS::quantize(const float* values) {
  int8_t codes[256];
  int8_t group_scales[8];
  fit_group_scales(kCoding, values, 31, scale, group_scales, codes);
  for (int group = 0; group < 8; ++group) {
    pack_levels(kIq4Levels, codes + 32 * group, nibbles + 16 * group);
    const int stored = group_scales[group] + 32;
    scale_nibbles[group / 2] |= (stored & 15) << (group % 2 * 4);
    scale_top_bits |= stored >> 4 << (2 * group);
  }
}

void BlockMXFP4::quantize(const float* values) {
  int8_t codes[32];
  exponent = 128 + fit_power_of_two(kCoding, values, codes);
  pack_levels(kFp4Levels, codes, nibbles);
}

}  // namespace brasa
