#version 460
// A matrix times many prepared rows of halves, on cooperative matrices. A workgroup decodes ROWS x DEPTH weights at a
// time into shared memory, and asks for the next ones before it multiplies those. With routing it serves one expert.

#include "common.glsl"
#include "fragments.glsl"
#include "product.glsl"

layout(constant_id = 17) const uint FRAGMENT = 16;
layout(constant_id = 18) const uint ROWS = 64;
layout(constant_id = 19) const uint TOKENS = 64;
layout(constant_id = 20) const uint DEPTH = 32;         // columns
layout(constant_id = 21) const uint ROW_SUBGROUPS = 1;  // how many share the rows; the rest share the tokens
layout(constant_id = 22) const uint BUFFERS = 1;        // a second one saves a barrier in each step

const uint OCTETS = DEPTH / 8;
const uint STRIDE = OCTETS + 1;  // odd, so that a column of octets meets every bank
const uint BUFFER = (ROWS + TOKENS) * STRIDE;
const uint STEP_UNITS = DEPTH / UNIT_WEIGHTS;
const uint STEPS = PADDED_COLUMNS / DEPTH;
const uint WEIGHT_LOADS = DIVIDE_UP(ROWS * STEP_UNITS, THREADS);
const uint INPUT_LOADS = DIVIDE_UP(TOKENS * OCTETS, THREADS);
const uint ROW_FRAGMENTS = ROWS / ROW_SUBGROUPS / FRAGMENT;
const uint TOKEN_FRAGMENTS = TOKENS / (SUBGROUPS / ROW_SUBGROUPS) / FRAGMENT;
const uint INPUT_STRIDE = PREPARED_STRIDE(PADDED_COLUMNS) / 16;
const uint FRAGMENT_QUADS = FRAGMENT * FRAGMENT / 4;

// Each buffer is [ROWS][STRIDE] of weights and [TOKENS][STRIDE] of inputs. In the end, sums pass through it.
shared uvec4 tiles[BUFFERS * BUFFER > SUBGROUPS * FRAGMENT_QUADS ? BUFFERS * BUFFER : SUBGROUPS * FRAGMENT_QUADS];
shared uint targets[TOKENS];
shared float factors[TOKENS];

Stored stored[WEIGHT_LOADS];
uvec4 loaded[INPUT_LOADS];
uint weight_columns[WEIGHT_LOADS];
uint input_offsets[INPUT_LOADS];
Sums sums[TOKEN_FRAGMENTS * ROW_FRAGMENTS];

// Load i of a thread is a unit of this row of the tile, and this unit of the step. Lanes follow the planes' order.
uint row_of(uint i) { return (i * THREADS + thread()) / (BAND * STEP_UNITS) * BAND + thread() % BAND; }
uint unit_of(uint i) { return (i * THREADS + thread()) / BAND % STEP_UNITS; }
bool loads_weights(uint i) { return ROWS * STEP_UNITS % THREADS == 0 || row_of(i) < ROWS; }
bool loads_input(uint i) { return TOKENS * OCTETS % THREADS == 0 || i * THREADS + thread() < TOKENS * OCTETS; }
uint input_row(uint target) { return ROUTING == TOKEN_TO_CHOICE ? target / USED : target; }

void load_step(uint step) {
  UNROLLED(i, WEIGHT_LOADS) {
    if (loads_weights(i)) stored[i] = load_unit(matrix, units, weight_columns[i] + step * STEP_UNITS, thread() % BAND);
  }
  UNROLLED(i, INPUT_LOADS) if (loads_input(i)) loaded[i] = ConstWords4(inputs).at[input_offsets[i] + step * OCTETS];
}

// Each four columns are in the order 0, 2, 1, 3, in which masks take bytes from a word.
void store_unit(Stored unit, uint at) {
  if (IS_FLOAT) {
    const vec4 a = clamp(decode_floats(unit, 0), -LARGEST_HALF, LARGEST_HALF);
    const vec4 b = clamp(decode_floats(unit, 1), -LARGEST_HALF, LARGEST_HALF);
    tiles[at] = uvec4(packHalf2x16(a.xz), packHalf2x16(a.yw), packHalf2x16(b.xz), packHalf2x16(b.yw));
    return;
  }
  const Unit weights = decode_unit(unit);
  UNROLLED(octet, 4) {
    const f16vec2 scale = f16vec2(weights.scales[octet / 2]);
    uvec4 halves;
    UNROLLED(j, 4) {
      const uint codes = weights.codes[2 * octet + j / 2] ^ (HAS_SIGNED_CODES ? 128 * ONES : 0);
      const f16vec2 pair = small_integers(codes >> (j % 2 * 8) & 0x00FF00FFu, HAS_SIGNED_CODES ? 128 : -LOWEST);
      halves[j] = packFloat2x16(HAS_OFFSETS ? fma(pair, scale, f16vec2(weights.offsets[octet / 2])) : pair * scale);
    }
    tiles[at + octet] = halves;
  }
}

void store_step(uint buffer_start) {
  UNROLLED(i, WEIGHT_LOADS) {
    if (loads_weights(i)) store_unit(stored[i], buffer_start + row_of(i) * STRIDE + unit_of(i) * (UNIT_WEIGHTS / 8));
  }
  UNROLLED(i, INPUT_LOADS) {
    const uint index = i * THREADS + thread();
    if (loads_input(i)) tiles[buffer_start + (ROWS + index / OCTETS) * STRIDE + index % OCTETS] = loaded[i];
  }
}

uint own_row(uint r) { return (gl_SubgroupID % ROW_SUBGROUPS * ROW_FRAGMENTS + r) * FRAGMENT; }
uint own_token(uint t) { return (gl_SubgroupID / ROW_SUBGROUPS * TOKEN_FRAGMENTS + t) * FRAGMENT; }

void multiply(uint buffer_start) {
  UNROLLED(k, DEPTH / FRAGMENT) {
    const uint start = buffer_start + k * FRAGMENT / 8;
    Right weights[ROW_FRAGMENTS];
    UNROLLED(r, ROW_FRAGMENTS) coopMatLoad(weights[r], tiles, start + own_row(r) * STRIDE, STRIDE, BY_COLUMN);
    UNROLLED(t, TOKEN_FRAGMENTS) {
      Left x;
      coopMatLoad(x, tiles, start + (ROWS + own_token(t)) * STRIDE, STRIDE, BY_ROW);
      UNROLLED(r, ROW_FRAGMENTS) {
        sums[t * ROW_FRAGMENTS + r] = coopMatMulAdd(x, weights[r], sums[t * ROW_FRAGMENTS + r]);
      }
    }
  }
}

// Which lane holds which sum is the driver's secret, so each fragment passes through shared memory.
void finish_tile(uint expert, uint first_row, uint count) {
  const uint start = gl_SubgroupID * FRAGMENT_QUADS;
  UNROLLED(t, TOKEN_FRAGMENTS) UNROLLED(r, ROW_FRAGMENTS) {
    coopMatStore(sums[t * ROW_FRAGMENTS + r], tiles, start, FRAGMENT / 4, BY_ROW);
    subgroupBarrier();
    UNROLLED(j, DIVIDE_UP(2 * FRAGMENT_QUADS, SUBGROUP)) {
      const uint pair = j * SUBGROUP + gl_SubgroupInvocationID;
      const uint token = own_token(t) + 2 * pair / FRAGMENT;
      const uint row = first_row + own_row(r) + 2 * pair % FRAGMENT;
      if (pair >= 2 * FRAGMENT_QUADS || token >= count || row >= rows) continue;
      const vec4 quad = uintBitsToFloat(tiles[start + pair / 2]);
      finish((pair % 2 == 0 ? quad.xy : quad.zw) * factors[token], expert, row, targets[token]);
    }
    subgroupBarrier();
  }
}

// Workgroups that start together differ in their tokens, so they share the weights in the cache.
void main() {
  const uint expert = gl_WorkGroupID.z;
  const uint list = expert * (1 + tokens);
  const uint count = ROUTING == DENSE ? tokens : ConstWords(lists).at[list];
  const uint first_row = gl_WorkGroupID.y * ROWS;
  const uint bands = DIVIDE_UP(rows, BAND);
  if (gl_WorkGroupID.x * TOKENS >= count) return;
  load_table(matrix);
  UNROLLED(i, WEIGHT_LOADS) {
    weight_columns[i] = (expert * bands + min((first_row + row_of(i)) / BAND, bands - 1)) * UNITS + unit_of(i);
  }

  for (uint first = gl_WorkGroupID.x * TOKENS; first < count; first += gl_NumWorkGroups.x * TOKENS) {
    for (uint t = thread(); t < TOKENS; t += THREADS) {
      const uint index = min(first + t, count - 1);
      targets[t] = ROUTING == DENSE ? index : ConstWords(lists).at[list + 1 + index];
      factors[t] = ConstFloats(inputs).at[input_row(targets[t]) * INPUT_STRIDE * 4];
    }
    barrier();
    UNROLLED(i, INPUT_LOADS) {
      const uint index = i * THREADS + thread();
      const uint row = input_row(targets[min(index / OCTETS, TOKENS - 1)]);
      input_offsets[i] = row * INPUT_STRIDE + PREPARED_HEADER / 16 + index % OCTETS;
    }
    UNROLLED(i, TOKEN_FRAGMENTS * ROW_FRAGMENTS) sums[i] = Sums(0);

    load_step(0);
    [[dont_unroll]] for (uint step = 0; step < STEPS; ++step) {
      const uint buffer_start = step % BUFFERS * BUFFER;
      store_step(buffer_start);
      load_step(min(step + 1, STEPS - 1));
      barrier();
      multiply(buffer_start);
      if (BUFFERS == 1) barrier();
    }
    barrier();
    finish_tile(expert, first_row, count - first);
    barrier();
  }
}
