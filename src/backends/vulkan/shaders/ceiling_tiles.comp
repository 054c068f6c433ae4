#version 460
// Only multiplies, to find how fast the cooperative matrices are.

#include "common.glsl"
#include "fragments.glsl"

layout(constant_id = 2) const uint FRAGMENT = 16;
layout(constant_id = 3) const uint CHAINS = 8;
layout(constant_id = 4) const uint ROUNDS = 1;

layout(push_constant) uniform Arguments { Address memory; };

void main() {
  Words4 words = Words4(memory);
  Left left;
  Right right;
  Sums sums[CHAINS];
  coopMatLoad(left, words.at, 0, FRAGMENT / 8, BY_ROW);
  coopMatLoad(right, words.at, 0, FRAGMENT / 8, BY_COLUMN);
  UNROLLED(i, CHAINS) sums[i] = Sums(i);
  for (uint round = 0; round < ROUNDS; ++round) UNROLLED(i, CHAINS) sums[i] = coopMatMulAdd(left, right, sums[i]);
  UNROLLED(i, CHAINS - 1) sums[0] += sums[i + 1];
  const uint own = 1 + gl_WorkGroupID.x * SUBGROUPS + gl_SubgroupID;
  coopMatStore(sums[0], words.at, own * FRAGMENT * FRAGMENT / 4, FRAGMENT / 4, BY_ROW);
}
