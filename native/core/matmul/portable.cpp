#include <algorithm>
#include <cstring>

#include "core/matmul/kernels.h"

namespace tensorspan::gemm {
namespace {

/// These lanes are the compiler's own vectors, of a width that every processor has or does without.
template <typename T>
struct Lanes {
  using Item = T;
  typedef T Vector __attribute__((vector_size(16)));
  static constexpr int kLanes = 16 / sizeof(T);
  static constexpr int kRows = 4;
  static constexpr int kVectors = 2;
  static constexpr int kDotRows = 2;
  static constexpr int64_t kBlockDepth = 256;
  static constexpr int64_t kBlockRowBytes = 512;

  // Taking zero away changes no value, where adding it would turn -0 into 0.
  static Vector splat(T value) { return value - Vector{}; }
  static Vector load(const T* in) {
    Vector vector;
    std::memcpy(&vector, in, sizeof vector);
    return vector;
  }
  static void store(T* out, Vector vector) { std::memcpy(out, &vector, sizeof vector); }
  static Vector load_first(const T* in, int64_t count) {
    Vector vector{};
    for (int i = 0; i < kLanes; ++i) vector[i] = i < count ? in[i] : 0;
    return vector;
  }
  static void store_first(T* out, Vector vector, int64_t count) {
    for (int i = 0; i < kLanes && i < count; ++i) out[i] = vector[i];
  }
  static Vector multiply_add(Vector a, Vector b, Vector sum) { return a * b + sum; }
  static T total(Vector vector) {
    T sum = 0;
    for (int i = 0; i < kLanes; ++i) sum += vector[i];
    return sum;
  }
  static void interleave(Vector a, Vector b, Vector& low, Vector& high) {
    if constexpr (kLanes == 4) {
      low = Vector{a[0], b[0], a[1], b[1]};
      high = Vector{a[2], b[2], a[3], b[3]};
    } else {
      low = Vector{a[0], b[0]};
      high = Vector{a[1], b[1]};
    }
  }
};

#include "core/matmul/loops.h"

}  // namespace

template <typename T>
const Kernels<T>& portable_kernels() {
  return kKernels<Lanes<T>>;
}

template const Kernels<float>& portable_kernels();
template const Kernels<double>& portable_kernels();
template const Kernels<uint32_t>& portable_kernels();
template const Kernels<uint64_t>& portable_kernels();

}  // namespace tensorspan::gemm
