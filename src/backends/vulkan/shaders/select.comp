#version 460
// Copies the rows that a table names. One workgroup for each.

#include "common.glsl"

layout(push_constant) uniform Arguments {
  Address inputs;
  Address outputs;
  Address sources;
  uint quads;  // in a row
};

void main() {
  const uint source = ConstWords(sources).at[gl_WorkGroupID.x];
  for (uint i = thread(); i < quads; i += THREADS) {
    Words4(outputs).at[gl_WorkGroupID.x * quads + i] = ConstWords4(inputs).at[source * quads + i];
  }
}
