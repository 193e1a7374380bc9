// Runs a CUDA kernel on the CPU: blocks in turn, and each thread as a fiber that yields at a barrier.
// A thread runs as far ahead of the others as it may, so a missing barrier gives a wrong result.
#include <math.h>
#include <stdlib.h>
#include <ucontext.h>

struct StandinIndex { unsigned x; };
extern "C" { StandinIndex threadIdx, blockIdx; }
double (*standin_links_libm)(double) = erf;  // for the kernels, which link nothing themselves

static const int STACK = (1 << 16) + 320, WARP = 32;  // Stacks a power of two apart would evict each other from the cache.
typedef void* Place[5];  // as g++ saves one
enum Stop { AT_BARRIER, AT_SHUFFLE, DONE };
static struct { Place resume; bool exists; Stop stop; unsigned long long offered[2]; } fibers[1024];
static int turn;  // which of its two offers a lane makes next, so that the last one can still be read
static Place scheduler;
static void (*kernel)(void*, void*);
static void *first, *second;

// What g++'s checks call when a kernel does something undefined.
static bool undefined;
#define HANDLER(name) extern "C" void __ubsan_handle_##name() { undefined = true; }
HANDLER(add_overflow) HANDLER(sub_overflow) HANDLER(mul_overflow) HANDLER(negate_overflow)
HANDLER(divrem_overflow) HANDLER(shift_out_of_bounds) HANDLER(float_cast_overflow)

// Contexts only start the fibers: switching between them makes a system call, and these jumps do not.
static __attribute__((noinline)) void jump(Place place) { __builtin_longjmp(place, 1); }

static __attribute__((noinline)) void pause_at(Stop stop) {
  fibers[threadIdx.x].stop = stop;
  if (!__builtin_setjmp(fibers[threadIdx.x].resume)) jump(scheduler);
}

extern "C" void __syncthreads() { pause_at(AT_BARRIER); }

// It holds back only the thread's own warp.
extern "C" unsigned long long standin_shuffle(unsigned long long bits, int lanes_apart) {
  fibers[threadIdx.x].offered[turn] = bits;
  pause_at(AT_SHUFFLE);
  return fibers[threadIdx.x ^ lanes_apart % WARP].offered[!turn];
}

static void work() {
  for (;;) {
    kernel(first, second);
    pause_at(DONE);
  }
}

static __attribute__((noinline)) void resume() {
  if (__builtin_setjmp(scheduler)) return;
  if (fibers[threadIdx.x].exists) jump(fibers[threadIdx.x].resume);
  fibers[threadIdx.x].exists = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK);
  context.uc_stack.ss_size = STACK;
  makecontext(&context, work, 0);
  setcontext(&context);
}

// Runs every thread of a block up to its next barrier or its end. Returns whether they all stopped in the same way.
static bool advance(int threads, bool backwards) {
  for (int warp = 0; warp < threads; warp += WARP) {
    do {
      for (int thread = warp; thread < warp + WARP && thread < threads; thread++) {
        const Stop before = fibers[threadIdx.x].stop;
        threadIdx.x = backwards ? threads - 1 - thread : thread;
        resume();
        if (thread > warp && fibers[threadIdx.x].stop != before) return false;
      }
      turn = !turn;
    } while (fibers[threadIdx.x].stop == AT_SHUFFLE);
    if (fibers[threadIdx.x].stop != fibers[backwards ? threads - 1 : 0].stop) return false;
  }
  return true;
}

// Returns 1 if only some threads reached a barrier or a shuffle, and 2 after undefined arithmetic.
extern "C" int standin_launch(void (*function)(void*, void*), int blocks, int threads, int backwards, void* a, void* b) {
  kernel = function, first = a, second = b, undefined = false;
  for (int block = 0; block < blocks; block++) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    do {
      if (!advance(threads, backwards)) {
        for (auto& fiber : fibers) fiber.exists = false;
        return 1;
      }
    } while (fibers[0].stop != DONE);
  }
  return undefined ? 2 : 0;
}
