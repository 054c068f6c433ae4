#pragma once

// Compiles a function's loops for wider vectors too, and lets the loader choose. Such a function must not sum across
// lanes: then all its versions give the same bits, and a quantized file does not depend on the machine that made it.
#ifdef __x86_64__
#define BRASA_VECTOR_CLONES [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define BRASA_VECTOR_CLONES
#endif
