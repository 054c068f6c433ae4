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
const uint WINDOW = AGES + CHUNK;
const uint TURNS = DIVIDE_UP(CHANNELS, THREADS);
const uint HEAD_FLOATS = SIZE * SIZE + AGES * 3 * SIZE;
const uint MIXED_STRIDE = ROW_STRIDE((2 * KEY_HEADS + VALUE_HEADS) * SIZE);
const uint OUTPUT_STRIDE = ROW_STRIDE(VALUE_HEADS * SIZE);

shared vec4 convolved[CHUNK * CHANNELS / 4];
shared vec2 gates[CHUNK];    // decay and write strength
shared vec4 lengths[CHUNK];  // the factors that make query and key units, and the product of the two without those
shared float results[CHUNK * STRIP];

Run run;
vec4 state[OWN_ROWS * OWN_QUADS];
float taps[TURNS * TAPS];
float windows[TURNS * WINDOW];
vec2 raw_gates = vec2(0);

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

// A negative token is one from before the run. There is no branch, so that a thread's loads overlap.
float mixed_at(int token, uint channel) {
  const Address address = token >= 0 ? mixed + Address(4 * ((run.first_row + token) * MIXED_STRIDE + column_of(channel)))
                                     : head_of(run.state) + 4 * (SIZE * SIZE + uint(-1 - token) * 3 * SIZE + channel);
  const float value = Floats(address).at[0];
  return token < 0 && run.position == 0 ? 0 : value;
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

uint own_channel(uint turn) { return min(turn * THREADS + thread(), CHANNELS - 1); }
uint head_channel(uint turn) { return own_channel(turn) + (own_channel(turn) < 2 * SIZE ? 0 : first_value()); }

// Asks for a chunk's inputs. Past the run's end it reads the last token.
void load_chunk(uint first) {
  UNROLLED(turn, TURNS) {
    const uint channel = head_channel(turn);
    UNROLLED(i, AGES) windows[turn * WINDOW + i] = mixed_at(int(first + i - AGES), channel);
    UNROLLED(t, CHUNK) {
      const uint row = run.first_row + min(first + t, run.tokens - 1);
      windows[turn * WINDOW + AGES + t] = ConstFloats(mixed).at[row * MIXED_STRIDE + column_of(channel)];
    }
  }
  const uint at = (run.first_row + min(first + thread(), run.tokens - 1)) * ROW_STRIDE(VALUE_HEADS) + head();
  if (thread() < CHUNK) raw_gates = vec2(ConstFloats(alpha).at[at], ConstFloats(beta).at[at]);
}

void convolve() {
  UNROLLED(turn, TURNS) {
    if (turn * THREADS + thread() >= CHANNELS) continue;
    UNROLLED(t, CHUNK) {
      float sum = 0;
      UNROLLED(i, TAPS) sum += taps[turn * TAPS + i] * windows[turn * WINDOW + t + i];
      convolved[(t * CHANNELS + own_channel(turn)) / 4][own_channel(turn) % 4] = silu(sum);
    }
  }
}

void compute_gates(float rate, float bias) {
  const float x = raw_gates.x + bias;
  const float e = exp(min(x, 20));
  // A GPU's logarithm is only good to 2^-21 near 1, so small values take the series.
  const float softplus = x > 20 ? x : e < 0.03 ? e * (1 - e * (0.5 - e * (1.0 / 3 - e / 4))) : log(1 + e);
  if (thread() < CHUNK) gates[thread()] = vec2(exp(rate * softplus), sigmoid(raw_gates.y));
}

void compute_lengths() {
  UNROLLED(turn, DIVIDE_UP(CHUNK * 8, THREADS)) {
    const uint t = (turn * THREADS + thread()) / 8;
    const uint start = min(t, CHUNK - 1) * CHANNELS / 4 + thread() % 8;
    vec3 products = vec3(0);
    UNROLLED(i, QUADS / 8) {
      const vec4 query = convolved[start + 8 * i];
      const vec4 key = convolved[start + QUADS + 8 * i];
      products += vec3(dot(query, query), dot(key, key), dot(query, key));
    }
    products = subgroupClusteredAdd(products, 8);
    const vec2 factors = inversesqrt(products.xy + unit_epsilon) * vec2(inversesqrt(float(SIZE)), 1);
    if (t < CHUNK && thread() % 8 == 0) lengths[t] = vec4(factors, products.z, 0);
  }
}

// A cluster's size must be a literal.
vec2 row_sums(vec2 parts) {
  if (LANES == 4) return subgroupClusteredAdd(parts, 4);
  return LANES == 8 ? subgroupClusteredAdd(parts, 8) : subgroupClusteredAdd(parts, 16);
}

// The new state's product with the query follows from the old one's, so both sums cross the lanes together.
void apply_delta_rule(uint t) {
  const uint start = t * CHANNELS / 4;
  const float decay = gates[t].x;
  const float strength = gates[t].y;
  const vec4 own = lengths[t];
  vec4 key[OWN_QUADS];
  vec4 query[OWN_QUADS];
  UNROLLED(i, OWN_QUADS) {
    query[i] = convolved[start + own_quad(i)];
    key[i] = convolved[start + QUADS + own_quad(i)];
  }
  float row_results[OWN_ROWS];
  UNROLLED(r, OWN_ROWS) {
    vec4 by_key = vec4(0);
    vec4 by_query = vec4(0);
    UNROLLED(i, OWN_QUADS) {
      by_key = fma(state[r * OWN_QUADS + i], key[i], by_key);
      by_query = fma(state[r * OWN_QUADS + i], query[i], by_query);
    }
    const vec2 sums = decay * row_sums(vec2(total(by_key), total(by_query)));
    const float value = convolved[start + 2 * QUADS + own_row(r) / 4][own_row(r) % 4];
    const float delta = strength * own.y * (value - own.y * sums.x);
    UNROLLED(i, OWN_QUADS) state[r * OWN_QUADS + i] = fma(key[i], vec4(delta), state[r * OWN_QUADS + i] * decay);
    row_results[r] = own.x * (sums.y + delta * own.z);
  }
  if (thread() % LANES == 0 && owns_rows()) UNROLLED(r, OWN_ROWS) results[t * STRIP + own_row(r)] = row_results[r];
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
  UNROLLED(turn, TURNS) UNROLLED(i, TAPS) {
    taps[turn * TAPS + i] = ConstFloats(conv).at[column_of(head_channel(turn)) * TAPS + i];
  }
  const float rate = ConstFloats(decay_rate).at[head()];
  const float bias = ConstFloats(alpha_bias).at[head()];
  load_chunk(0);
  UNROLLED(r, OWN_ROWS) UNROLLED(i, OWN_QUADS) {
    state[r * OWN_QUADS + i] = run.position == 0 ? vec4(0) : Floats4(head_of(run.state)).at[state_index(r, i)];
  }
  uint snapshot = run.first_snapshot;
  for (uint first = 0; first < run.tokens;) {
    const bool has_snapshot = snapshot < run.end_snapshot;
    const uint stop = has_snapshot ? ConstSnapshots(snapshots).at[snapshot].tokens : run.tokens;
    const uint count = min(stop - first, CHUNK);
    convolve();
    compute_gates(rate, bias);
    if (first + count < run.tokens) load_chunk(first + count);
    barrier();
    compute_lengths();
    barrier();
    if (count == CHUNK) {  // which the compiler can unroll
      for (uint t = 0; t < CHUNK; ++t) apply_delta_rule(t);
    } else {
      for (uint t = 0; t < count; ++t) apply_delta_rule(t);
    }
    if (first + count == run.tokens) save_state(run.state);
    if (has_snapshot && first + count == stop) save_state(ConstSnapshots(snapshots).at[snapshot++].state);
    barrier();
    write_outputs(first, count);
    first += count;
  }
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
