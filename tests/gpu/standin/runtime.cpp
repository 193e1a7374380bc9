// Runs a CUDA kernel on the CPU: blocks in turn, and each thread as a fiber that yields at a barrier.
// A thread runs as far ahead of the others as it may, so a missing barrier gives a wrong result.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

struct StandinIndex { unsigned x; };
extern "C" { StandinIndex threadIdx, blockIdx; }
double (*standin_links_libm)(double) = erf;  // for the kernels, which link nothing themselves

static const int STACK = 1 << 16;
static struct { jmp_buf resume; bool exists, done; } fibers[1024];
static jmp_buf scheduler;
static void (*kernel)(void*, void*);
static void *first, *second;

// What g++'s checks call when a kernel does something undefined.
static bool undefined;
#define HANDLER(name) extern "C" void __ubsan_handle_##name() { undefined = true; }
HANDLER(add_overflow) HANDLER(sub_overflow) HANDLER(mul_overflow) HANDLER(negate_overflow)
HANDLER(divrem_overflow) HANDLER(shift_out_of_bounds) HANDLER(float_cast_overflow)

// Contexts only start the fibers: switching between them makes a system call, and these jumps do not.
extern "C" __attribute__((noinline)) void __syncthreads() {
  if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

static void work() {
  for (;;) {
    kernel(first, second);
    fibers[threadIdx.x].done = true;
    __syncthreads();
  }
}

static __attribute__((noinline)) void resume() {
  if (_setjmp(scheduler)) return;
  if (fibers[threadIdx.x].exists) _longjmp(fibers[threadIdx.x].resume, 1);
  fibers[threadIdx.x].exists = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK);
  context.uc_stack.ss_size = STACK;
  makecontext(&context, work, 0);
  setcontext(&context);
}

// Returns 1 if some threads of a block ended while others waited at a barrier, and 2 after undefined arithmetic.
extern "C" int standin_launch(void (*function)(void*, void*), int blocks, int threads, int backwards, void* a, void* b) {
  kernel = function, first = a, second = b, undefined = false;
  for (int block = 0; block < blocks; block++) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    for (int done = 0; done < threads;) {
      for (int thread = 0; thread < threads; thread++) {
        threadIdx.x = backwards ? threads - 1 - thread : thread;
        fibers[threadIdx.x].done = false;
        resume();
        done += fibers[threadIdx.x].done;
      }
      if (done > 0 && done < threads) {
        for (auto& fiber : fibers) fiber.exists = false;
        return 1;
      }
    }
  }
  return undefined ? 2 : 0;
}
