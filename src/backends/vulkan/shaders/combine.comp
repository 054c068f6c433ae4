#version 460
// Adds the outputs of a token's experts, which already carry their weights, to its residual.

#include "common.glsl"

layout(constant_id = 2) const uint QUADS = 8;  // in a row
layout(constant_id = 3) const uint USED = 2;
layout(constant_id = 4) const bool HAS_SHARED = false;

layout(push_constant) uniform Arguments {
  Address routed;
  Address shared_output;
  Address residual;
};

void main() {
  const uint quad = gl_GlobalInvocationID.x;
  const uint token = gl_WorkGroupID.y;
  if (quad >= QUADS) return;
  vec4 sum = HAS_SHARED ? ConstFloats4(shared_output).at[token * QUADS + quad] : vec4(0);
  UNROLLED(choice, USED) sum += ConstFloats4(routed).at[(token * USED + choice) * QUADS + quad];
  Floats4(residual).at[token * QUADS + quad] += sum;
}
