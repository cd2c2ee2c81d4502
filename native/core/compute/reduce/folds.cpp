#include "core/compute/reduce/folds.h"

#include <cstddef>
#include <numbers>
#include <type_traits>

#include "core/compute/elementwise/series.h"
#include "core/cpu/isa.h"

namespace tensorspan {
namespace {

template <typename T, size_t Bytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Bytes)));
};

namespace portable {
constexpr size_t kVectorBytes = 16;
#include "core/compute/reduce/fold_loops.h"
#include "core/compute/reduce/softmax_loops.h"
}  // namespace portable

#ifdef TENSORSPAN_X86
TENSORSPAN_BEGIN_AVX2
namespace avx2 {
constexpr size_t kVectorBytes = 32;
#include "core/compute/reduce/fold_loops.h"
#include "core/compute/reduce/softmax_loops.h"
}  // namespace avx2
TENSORSPAN_END_TARGET

TENSORSPAN_BEGIN_AVX512
namespace avx512 {
constexpr size_t kVectorBytes = 64;
#include "core/compute/reduce/fold_loops.h"
#include "core/compute/reduce/softmax_loops.h"
}  // namespace avx512
TENSORSPAN_END_TARGET
#endif

}  // namespace

template <Fold F, typename T>
FoldKernels<T> fold_kernels() {
#ifdef TENSORSPAN_X86
  if (active_isa() == Isa::Avx512) return avx512::kernels<F, T>();
  if (active_isa() == Isa::Avx2) return avx2::kernels<F, T>();
#endif
  return portable::kernels<F, T>();
}

template <typename T>
SoftmaxKernels<T> softmax_kernels() {
#ifdef TENSORSPAN_X86
  if (active_isa() == Isa::Avx512) return avx512::softmax_set<T>();
  if (active_isa() == Isa::Avx2) return avx2::softmax_set<T>();
#endif
  return portable::softmax_set<T>();
}

template SoftmaxKernels<float> softmax_kernels();
template SoftmaxKernels<double> softmax_kernels();
template FoldKernels<float> fold_kernels<Fold::Sum, float>();
template FoldKernels<float> fold_kernels<Fold::Min, float>();
template FoldKernels<float> fold_kernels<Fold::Max, float>();
template FoldKernels<double> fold_kernels<Fold::Sum, double>();
template FoldKernels<double> fold_kernels<Fold::Min, double>();
template FoldKernels<double> fold_kernels<Fold::Max, double>();
template FoldKernels<uint64_t> fold_kernels<Fold::Sum, uint64_t>();
template FoldKernels<uint64_t> fold_kernels<Fold::Min, uint64_t>();
template FoldKernels<uint64_t> fold_kernels<Fold::Max, uint64_t>();
template FoldKernels<int64_t> fold_kernels<Fold::Min, int64_t>();
template FoldKernels<int64_t> fold_kernels<Fold::Max, int64_t>();

}  // namespace tensorspan
