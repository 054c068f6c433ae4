#version 460
// Joins the spans of one query head of one token, undoes the values' rotation and applies the gate. The threads form
// sets that each cover the head and take turns with the spans.

#include "common.glsl"
#include "cache.glsl"
#include "head.glsl"

layout(constant_id = 13) const bool GATED = false;

const uint QUADS = PADDED_SIZE / 4;
const uint SETS = THREADS / QUADS;

shared vec4 set_sums[SETS * QUADS];
shared vec2 set_statistics[SETS];

void main() {
  const Row row = ConstRows(table).at[gl_WorkGroupID.y];
  const uint index = gl_WorkGroupID.x;
  const uint first = index / GROUP * partial_rows + row.first_partial + index % GROUP;
  const uint set = thread() / QUADS;
  if (set < SETS) {
    vec4 sum = vec4(0);
    vec2 running = vec2(NO_SCORE, 0);
    for (uint s = set; s < row.spans; s += SETS) {
      const uint at = first + s * row.span_stride;
      const vec2 own = ConstFloats2(statistics).at[at];
      const float top = max(running.x, own.x);
      const vec2 factors = exp2(vec2(running.x, own.x) - top);
      sum = factors.x * sum + factors.y * ConstFloats4(partials).at[at * QUADS + thread() % QUADS];
      running = vec2(top, factors.x * running.y + factors.y * own.y);
    }
    set_sums[thread()] = sum;
    if (thread() % QUADS == 0) set_statistics[set] = running;
  }
  barrier();

  float top = NO_SCORE;
  UNROLLED(s, SETS) top = max(top, set_statistics[s].x);
  for (uint i = thread(); i < HEAD_SIZE; i += THREADS) {
    vec2 sums = vec2(0);
    UNROLLED(s, SETS) {
      sums += exp2(set_statistics[s].x - top) * vec2(set_sums[s * QUADS + i / 4][i % 4], set_statistics[s].y);
    }
    head[i] = sums.x / sums.y;
  }
  if (is_quantized(VALUES)) hadamard();

  const uint WIDTH = KV_HEADS * GROUP * HEAD_SIZE;
  const uint gate = gl_WorkGroupID.y * ROW_STRIDE(2 * WIDTH) + (2 * index + 1) * HEAD_SIZE;
  for (uint i = thread(); i < HEAD_SIZE; i += THREADS) {
    Floats(outputs).at[gl_WorkGroupID.y * ROW_STRIDE(WIDTH) + index * HEAD_SIZE + i] =
        head[i] * (GATED ? sigmoid(ConstFloats(inputs).at[gate + i]) : 1);
  }
}
