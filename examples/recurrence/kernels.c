/* The library itself, which knows nothing of Python: y[i + 1] = a[i] y[i] + b[i], and its adjoint.
   a and b have n entries, and y has n + 1. */

#include <stdint.h>

#define KERNELS(real)                                                                         \
  void recurrence_##real(int64_t n, const real *a, const real *b, const real *y0, real *y) {  \
    y[0] = *y0;                                                                               \
    for (int64_t i = 0; i < n; i++) y[i + 1] = a[i] * y[i] + b[i];                            \
  }                                                                                           \
                                                                                              \
  void adjoint_##real(int64_t n, const real *a, const real *y, const real *y_bar,             \
                      real *a_bar, real *b_bar, real *y0_bar) {                               \
    real total = y_bar[n];                                                                    \
    for (int64_t i = n - 1; i >= 0; i--) {                                                    \
      a_bar[i] = total * y[i];                                                                \
      b_bar[i] = total;                                                                       \
      total = y_bar[i] + a[i] * total;                                                        \
    }                                                                                         \
    *y0_bar = total;                                                                          \
  }

KERNELS(float)
KERNELS(double)
