// One head in shared memory, for the shaders that give it a workgroup.

shared float head[PADDED_SIZE];

// The rotation of ops/cache_format.h. Starts and ends with a barrier.
void hadamard() {
  const uint SIZE = HEAD_SIZE & (~HEAD_SIZE + 1);
  for (uint distance = 1; distance < SIZE; distance *= 2) {
    barrier();
    for (uint pair = thread(); pair < HEAD_SIZE / 2; pair += THREADS) {
      const uint i = pair / distance * 2 * distance + pair % distance;
      const vec2 both = vec2(head[i], head[i + distance]) * sqrt(0.5);
      head[i] = both.x + both.y;
      head[i + distance] = both.x - both.y;
    }
  }
  barrier();
}
