#version 460
// Only reads, to find how fast the memory is.

#include "common.glsl"

layout(constant_id = 2) const uint LOADS = 4;

layout(push_constant) uniform Arguments { Address memory; };

void main() {
  uvec4 bits = uvec4(0);
  UNROLLED(i, LOADS) bits ^= ConstWords4(memory).at[(gl_WorkGroupID.x * LOADS + i) * THREADS + thread()];
  // Never true, but the compiler cannot know.
  if (bits == uvec4(1, 2, 3, 4)) Words(memory).at[0] = 0;
}
