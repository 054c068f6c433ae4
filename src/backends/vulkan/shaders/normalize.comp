#version 460
// Norms each head of each row in place, and may multiply it by silu(gate). One workgroup for each head.

#include "common.glsl"

layout(constant_id = 2) const uint SIZE = 32;
layout(constant_id = 3) const uint HEADS = 1;
layout(constant_id = 4) const bool GATED = false;

layout(push_constant) uniform Arguments {
  Address values;
  Address norm;
  Address gate;
  float epsilon;
};

void main() {
  const uint start = gl_WorkGroupID.y * ROW_STRIDE(HEADS * SIZE) + gl_WorkGroupID.x * SIZE;
  float squares = 0;
  for (uint i = thread(); i < SIZE; i += THREADS) squares += Floats(values).at[start + i] * Floats(values).at[start + i];
  const float factor = inversesqrt(workgroup_sum(squares) / SIZE + epsilon);
  for (uint i = thread(); i < SIZE; i += THREADS) {
    Floats(values).at[start + i] *= factor * ConstFloats(norm).at[i] * (GATED ? silu(ConstFloats(gate).at[start + i]) : 1);
  }
}
