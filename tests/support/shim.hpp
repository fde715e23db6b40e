// Enough of CUDA to run a kernel's own source on the host. Blocks run in turn. Each thread is a
// coroutine that runs until its next barrier, in rising order in even blocks and in falling order
// in odd ones, so that a missing barrier gives wrong answers every time.
#define _XOPEN_SOURCE 700
#undef _FORTIFY_SOURCE  // It would refuse jumps between stacks.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(...)

struct Index {
  unsigned x, y, z;
};
static Index threadIdx, blockIdx, gridDim;

template <typename T> T min(T a, T b) { return a < b ? a : b; }
template <typename T> T max(T a, T b) { return a > b ? a : b; }
template <typename T> T atomicExch(T* at, T value) { T old = *at; *at = value; return old; }
template <typename T> T atomicAdd(T* at, T value) { return atomicExch(at, *at + value); }
template <typename T> T atomicMin(T* at, T value) { return atomicExch(at, min(*at, value)); }
template <typename T> T atomicMax(T* at, T value) { return atomicExch(at, max(*at, value)); }
template <typename T> T atomicCAS(T* at, T old, T value) { return atomicExch(at, *at == old ? value : *at); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

namespace shim {

constexpr int MOST_THREADS = 1024, STACK = 1 << 16;
static jmp_buf scheduler, threads[MOST_THREADS];
static bool running[MOST_THREADS];
alignas(16) static char stacks[MOST_THREADS][STACK];
static void (*body)();
static const long long* arguments;

// Unlike swapcontext, this makes no system call.
__attribute__((noinline)) static void jump(jmp_buf from, jmp_buf to) {
  if (!_setjmp(from)) _longjmp(to, 1);
}

// A thread serves every block of every launch.
static void thread_main() {
  for (;;) {
    jump(threads[threadIdx.x], scheduler);
    body();
    running[threadIdx.x] = false;
  }
}

__attribute__((noinline)) static void start_thread(int i) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[i], context.uc_stack.ss_size = STACK, context.uc_link = nullptr;
  makecontext(&context, thread_main, 0);
  threadIdx.x = i;
  if (!_setjmp(scheduler)) setcontext(&context);
}

// Every argument is a pointer or a 64-bit integer.
template <typename... Parameter>
void call(void (*kernel)(Parameter...)) {
  static_assert(((sizeof(Parameter) == 8) && ...));
  const long long* next = arguments;
  struct InOrder {  // Braces fix the order of evaluation.
    InOrder(void (*kernel)(Parameter...), Parameter... values) { kernel(values...); }
  } run{kernel, __builtin_bit_cast(Parameter, *next++)...};
}

template <typename... Parameter>
int arity(void (*)(Parameter...)) { return sizeof...(Parameter); }

// False if some threads left the block while others waited at a barrier.
static bool run_block(int count, bool falling) {
  for (int i = 0; i < count; i++) running[i] = true;
  for (;;) {
    int waiting = 0;
    for (int i = 0; i < count; i++) {
      threadIdx.x = falling ? count - 1 - i : i;
      jump(scheduler, threads[threadIdx.x]);
      waiting += running[threadIdx.x];
    }
    if (waiting < count) return waiting == 0;
  }
}

static bool run_grid(Index grid, int count) {
  static bool started = false;
  if (!started)
    for (int i = 0; i < count; i++) start_thread(i);
  started = false;  // A failed block leaves threads at its barrier.
  gridDim = grid;
  for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++)
        if (!run_block(count, blockIdx.x % 2)) return false;
  started = true;
  return true;
}

}  // namespace shim

inline void __syncthreads() { shim::jump(shim::threads[threadIdx.x], shim::scheduler); }

// Returns 0, or 1 for a wrong number of arguments, or 2 for a barrier that not all threads reach.
#define EXPORT(...)                                                                            \
  extern "C" int launch(unsigned x, unsigned y, unsigned z, int count, const long long* args) { \
    if (count != shim::arity(__VA_ARGS__)) return 1;                                           \
    shim::arguments = args;                                                                    \
    shim::body = [] { shim::call(__VA_ARGS__); };                                              \
    return shim::run_grid({x, y, z}, BLOCK) ? 0 : 2;                                           \
  }
