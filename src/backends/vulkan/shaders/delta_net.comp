#version 460
// Gated DeltaNet on one strip of one value head of one sequence. The strip's state stays in registers. Tokens pass in
// chunks: convolution and norms for all of a chunk at once, then the delta rule token by token.
//
// A head's state is [value][key] and then its convolution's history, [age][channel]. Each value head has its own
// copy of its queries' and keys' history, so that workgroups share nothing that they write.

#include "common.glsl"

layout(constant_id = 2) const uint SIZE = 128;
layout(constant_id = 3) const uint KEY_HEADS = 1;
layout(constant_id = 4) const uint VALUE_HEADS = 1;
layout(constant_id = 5) const uint TAPS = 4;
layout(constant_id = 6) const uint LANES = 8;  // share a value's row of the state
layout(constant_id = 7) const uint OWN_ROWS = 4;
layout(constant_id = 8) const uint CHUNK = 4;
// With one strip the shader does everything. With more, the output's norm and the history must wait for all of them:
// normalize.comp does the first, and this shader with no strips the second.
layout(constant_id = 9) const uint STRIPS = 1;

struct Run {
  Address state;
  uint first_row;
  uint tokens;
  uint position;
  uint first_snapshot;
  uint end_snapshot;
};
POINTER(Runs, Run, 8);

struct Snapshot {
  Address state;
  uint tokens;
};
POINTER(Snapshots, Snapshot, 8);

layout(push_constant) uniform Arguments {
  Address runs;
  Address snapshots;
  Address mixed;
  Address gate;
  Address alpha;
  Address beta;
  Address outputs;
  Address conv;
  Address decay_rate;
  Address alpha_bias;
  Address norm;
  Address layer_offset;
  float epsilon;
  float unit_epsilon;
};

const uint STRIP = SIZE / (STRIPS == 0 ? 1 : STRIPS);
const uint CHANNELS = 2 * SIZE + STRIP;  // the head's queries and keys, and the strip's values
const uint QUADS = SIZE / 4;
const uint OWN_QUADS = QUADS / LANES;
const uint AGES = TAPS - 1;
const uint HEAD_FLOATS = SIZE * SIZE + AGES * 3 * SIZE;
const uint MIXED_STRIDE = ROW_STRIDE((2 * KEY_HEADS + VALUE_HEADS) * SIZE);
const uint OUTPUT_STRIDE = ROW_STRIDE(VALUE_HEADS * SIZE);

shared vec4 convolved[CHUNK * CHANNELS / 4];
shared vec4 steps[CHUNK];  // decay, write strength, and the factors that make query and key units
shared float results[CHUNK * STRIP];

Run run;
vec4 state[OWN_ROWS * OWN_QUADS];

uint head() { return gl_WorkGroupID.y; }
uint first_value() { return gl_WorkGroupID.x * STRIP; }
uint own_row(uint r) { return min(thread() / LANES * OWN_ROWS, STRIP - OWN_ROWS) + r; }
bool owns_rows() { return thread() / LANES * OWN_ROWS < STRIP; }
uint own_quad(uint i) { return i * LANES + thread() % LANES; }
uint state_index(uint r, uint i) { return (first_value() + own_row(r)) * QUADS + own_quad(i); }
Address head_of(Address whole) { return whole + layer_offset + 4 * HEAD_FLOATS * head(); }

// `channel` counts the head's queries, keys and values.
uint column_of(uint channel) {
  const uint part = channel / SIZE;
  return (part * KEY_HEADS + (part < 2 ? head() % KEY_HEADS : head())) * SIZE + channel % SIZE;
}

// A negative token is one from before the run.
float mixed_at(int token, uint channel) {
  if (token >= 0) return ConstFloats(mixed).at[(run.first_row + token) * MIXED_STRIDE + column_of(channel)];
  return run.position == 0 ? 0 : Floats(head_of(run.state)).at[SIZE * SIZE + (-1 - token) * 3 * SIZE + channel];
}

void save_history(Address to, uint tokens) {
  for (uint channel = thread(); channel < 3 * SIZE; channel += THREADS) {
    float history[TAPS];
    UNROLLED(age, AGES) history[age] = mixed_at(int(tokens - 1 - age), channel);
    UNROLLED(age, AGES) Floats(head_of(to)).at[SIZE * SIZE + age * 3 * SIZE + channel] = history[age];
  }
}

void save_state(Address to) {
  if (!owns_rows()) return;
  UNROLLED(r, OWN_ROWS) UNROLLED(i, OWN_QUADS) Floats4(head_of(to)).at[state_index(r, i)] = state[r * OWN_QUADS + i];
}

void convolve(uint first, uint count) {
  UNROLLED(turn, DIVIDE_UP(CHANNELS, THREADS)) {
    const uint own = turn * THREADS + thread();
    if (own >= CHANNELS) continue;
    const uint channel = own + (own < 2 * SIZE ? 0 : first_value());
    float window[AGES + CHUNK];
    UNROLLED(i, AGES) window[i] = mixed_at(int(first + i - AGES), channel);
    UNROLLED(t, CHUNK) {
      window[AGES + t] = ConstFloats(mixed).at[(run.first_row + first + min(t, count - 1)) * MIXED_STRIDE + column_of(channel)];
    }
    float taps[TAPS];
    UNROLLED(i, TAPS) taps[i] = ConstFloats(conv).at[column_of(channel) * TAPS + i];
    UNROLLED(t, CHUNK) {
      float sum = 0;
      UNROLLED(i, TAPS) sum += taps[i] * window[t + i];
      convolved[(t * CHANNELS + own) / 4][own % 4] = silu(sum);
    }
  }
}

void compute_gates(uint first, uint count) {
  for (uint t = THREADS - 1 - thread(); t < count; t += THREADS) {
    const uint at = (run.first_row + first + t) * ROW_STRIDE(VALUE_HEADS) + head();
    const float x = ConstFloats(alpha).at[at] + ConstFloats(alpha_bias).at[head()];
    const float e = exp(min(x, 20));
    // A GPU's logarithm is only good to 2^-21 near 1, so small values take the series.
    const float softplus = x > 20 ? x : e < 0.03 ? e * (1 - e * (0.5 - e * (1.0 / 3 - e / 4))) : log(1 + e);
    steps[t].x = exp(ConstFloats(decay_rate).at[head()] * softplus);
    steps[t].y = sigmoid(ConstFloats(beta).at[at]);
  }
}

void compute_lengths(uint count) {
  for (uint t = gl_SubgroupID; t < count; t += SUBGROUPS) {
    vec2 squares = vec2(0);
    for (uint i = gl_SubgroupInvocationID; i < QUADS; i += SUBGROUP) {
      const vec4 query = convolved[t * CHANNELS / 4 + i];
      const vec4 key = convolved[t * CHANNELS / 4 + QUADS + i];
      squares += vec2(dot(query, query), dot(key, key));
    }
    const vec2 factors = inversesqrt(subgroupAdd(squares) + unit_epsilon);
    if (subgroupElect()) {
      steps[t].z = factors.x * inversesqrt(float(SIZE));
      steps[t].w = factors.y;
    }
  }
}

float row_sum(vec4 parts) {
  float sum = total(parts);
  [[unroll]] for (uint distance = 1; distance < LANES; distance *= 2) sum += subgroupShuffleXor(sum, distance);
  return sum;
}

void apply_delta_rule(uint t) {
  const uint start = t * CHANNELS / 4;
  const vec4 step = steps[t];
  vec4 key[OWN_QUADS];
  vec4 query[OWN_QUADS];
  UNROLLED(i, OWN_QUADS) {
    query[i] = convolved[start + own_quad(i)];
    key[i] = convolved[start + QUADS + own_quad(i)];
  }
  UNROLLED(r, OWN_ROWS) {
    vec4 recalled = vec4(0);
    UNROLLED(i, OWN_QUADS) recalled = fma(state[r * OWN_QUADS + i], key[i], recalled);
    const float value = convolved[start + 2 * QUADS + own_row(r) / 4][own_row(r) % 4];
    const float delta = step.y * step.w * (value - step.x * step.w * row_sum(recalled));
    vec4 result = vec4(0);
    UNROLLED(i, OWN_QUADS) {
      state[r * OWN_QUADS + i] = fma(key[i], vec4(delta), state[r * OWN_QUADS + i] * step.x);
      result = fma(state[r * OWN_QUADS + i], query[i], result);
    }
    const float sum = row_sum(result);
    if (thread() % LANES == 0 && owns_rows()) results[t * STRIP + own_row(r)] = step.z * sum;
  }
}

void write_outputs(uint first, uint count) {
  const uint start = (run.first_row + first) * OUTPUT_STRIDE + head() * SIZE + first_value();
  if (STRIPS > 1) {
    for (uint i = thread(); i < count * STRIP; i += THREADS) {
      Floats(outputs).at[start + i / STRIP * OUTPUT_STRIDE + i % STRIP] = results[i];
    }
    return;
  }
  const uint OWN = DIVIDE_UP(SIZE, SUBGROUP);
  for (uint t = gl_SubgroupID; t < count; t += SUBGROUPS) {
    float gated[OWN];
    float squares = 0;
    UNROLLED(j, OWN) {
      const uint i = j * SUBGROUP + gl_SubgroupInvocationID;
      if (i >= SIZE) continue;
      const float result = results[t * SIZE + i];
      squares += result * result;
      gated[j] = result * ConstFloats(norm).at[i] * silu(ConstFloats(gate).at[start + t * OUTPUT_STRIDE + i]);
    }
    const float factor = inversesqrt(subgroupAdd(squares) / SIZE + epsilon);
    UNROLLED(j, OWN) {
      const uint i = j * SUBGROUP + gl_SubgroupInvocationID;
      if (i < SIZE) Floats(outputs).at[start + t * OUTPUT_STRIDE + i] = factor * gated[j];
    }
  }
}

void run_strip() {
  UNROLLED(r, OWN_ROWS) UNROLLED(i, OWN_QUADS) {
    state[r * OWN_QUADS + i] = run.position == 0 ? vec4(0) : Floats4(head_of(run.state)).at[state_index(r, i)];
  }
  uint snapshot = run.first_snapshot;
  for (uint first = 0; first < run.tokens;) {
    const bool has_snapshot = snapshot < run.end_snapshot;
    const uint stop = has_snapshot ? ConstSnapshots(snapshots).at[snapshot].tokens : run.tokens;
    const uint count = min(stop - first, CHUNK);
    convolve(first, count);
    compute_gates(first, count);
    barrier();
    compute_lengths(count);
    barrier();
    for (uint t = 0; t < count; ++t) apply_delta_rule(t);
    barrier();
    write_outputs(first, count);
    first += count;
    if (has_snapshot && first == stop) save_state(ConstSnapshots(snapshots).at[snapshot++].state);
  }
  save_state(run.state);
}

void main() {
  run = ConstRuns(runs).at[gl_WorkGroupID.z];
  if (STRIPS > 0) run_strip();
  if (STRIPS > 1) return;
  for (uint i = run.first_snapshot; i < run.end_snapshot; ++i) {
    save_history(ConstSnapshots(snapshots).at[i].state, ConstSnapshots(snapshots).at[i].tokens);
  }
  save_history(run.state, run.tokens);
}
