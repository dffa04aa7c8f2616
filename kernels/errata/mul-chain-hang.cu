// The optimiser never finishes with this chain of 64-bit products.
#include <stdint.h>

extern "C" __global__ void probe(const uint16_t* in, uint64_t* out) {
  const uint32_t t = threadIdx.x;
  const uint64_t x = in[t];
  uint64_t scaled = 0xffffffffffff0000 * x;
#ifdef WORKAROUND
  asm("" : "+l"(scaled));
#endif
  out[t] = x * scaled * scaled * 0x7fffffffffff0000;
}
