#include "core/compute/compare.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

#include "core/base/error.h"
#include "core/cpu/threads.h"
#include "core/cpu/vectorized.h"
#include "core/tensor/element_reader.h"

namespace tensorspan {
namespace {

/// Elements that are widened at once, and that a thread takes at once.
constexpr int64_t kRun = 1024;
constexpr size_t kGrain = 64 * kRun;
constexpr size_t kWidestItem = 16;

/// Holds every int64, uint64 and float64.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

/// A `Runs` reads one tensor as one dtype, a run at a time.
class Runs {
 public:
  Runs(const Tensor& source, DType dtype) : reader_(source, dtype), dtype_(dtype) {}

  const std::byte* read(int64_t position, int64_t count) {
    if (const std::byte* found = reader_.in_place(position, count)) return found;
    reader_.read(position, count, buffer_);
    return buffer_;
  }
  DType dtype() const { return dtype_; }

 private:
  ElementReader reader_;
  DType dtype_;
  alignas(64) std::byte buffer_[kRun * kWidestItem];
};

DType widest(DType dtype) {
  if (dtype == DType::Int64 || dtype == DType::UInt64) return dtype;
  return is_complex(dtype) ? DType::Complex128 : DType::Float64;
}

void merge(Comparison& total, const Comparison& part) {
  total.count += part.count;
  total.nan_count += part.nan_count;
  if (part.largest > total.largest || (part.largest == total.largest && part.position < total.position)) {
    total.largest = part.largest;
    total.position = part.position;
  }
}

/// Has no branch, so that it vectorizes. Non-negative doubles have the order of their bits.
void measure_reals(const double* a, const double* b, int64_t size, Tolerance tolerance, Comparison* out) {
  constexpr int64_t kInfinity = std::bit_cast<int64_t>(std::numeric_limits<double>::infinity());
  int64_t count = 0, nan_count = 0, largest = 0;
  for (int64_t at = 0; at < size; ++at) {
    const double gap = std::abs(a[at] - b[at]);
    const int64_t bits = std::bit_cast<int64_t>(gap);
    const int64_t one_is_nan = (a[at] != a[at]) != (b[at] != b[at]);
    const int64_t is_far = (gap > tolerance.absolute + tolerance.relative * std::abs(b[at])) | (bits == kInfinity);
    count += one_is_nan | is_far;
    nan_count += one_is_nan;
    largest = std::max(largest, bits & -static_cast<int64_t>(bits <= kInfinity));
  }
  *out = {count, nan_count, std::bit_cast<double>(largest), -1};
}

struct Number {
  Exact re;
  Exact im = 0;
};

Number number_at(const std::byte* run, DType dtype, int64_t at) {
  if (dtype == DType::Int64) return {static_cast<Exact>(reinterpret_cast<const int64_t*>(run)[at])};
  if (dtype == DType::UInt64) return {static_cast<Exact>(reinterpret_cast<const uint64_t*>(run)[at])};
  const auto* reals = reinterpret_cast<const double*>(run);
  return dtype == DType::Float64 ? Number{reals[at]} : Number{reals[2 * at], reals[2 * at + 1]};
}

Exact gap_between(Exact a, Exact b) { return a == b || (std::isnan(a) && std::isnan(b)) ? 0 : std::abs(a - b); }
Exact finite_or_zero(Exact value) { return std::isfinite(value) ? value : 0; }
Exact modulus(Exact re, Exact im) { return im == 0 ? std::abs(re) : std::hypot(re, im); }

/// This form serves complex numbers and 64-bit integers.
void add_exactly(Number a, Number b, int64_t position, Tolerance tolerance, Comparison& total) {
  const Exact re = gap_between(a.re, b.re), im = gap_between(a.im, b.im);
  if (re == 0 && im == 0) return;
  if (std::isnan(re) || std::isnan(im)) return merge(total, {1, 1, 0, -1});
  const Exact gap = modulus(re, im);
  const Exact allowed = tolerance.absolute + tolerance.relative * modulus(finite_or_zero(b.re), finite_or_zero(b.im));
  merge(total, {gap > allowed || std::isinf(gap), 0, static_cast<double>(gap), position});
}

Comparison compare_range(const Tensor& a, const Tensor& b, int64_t begin, int64_t end, Tolerance tolerance) {
  Runs stored_a(a, a.dtype()), stored_b(b, b.dtype()), wide_a(a, widest(a.dtype())), wide_b(b, widest(b.dtype()));
  const auto measure = vectorized<measure_reals>();
  Comparison total;
  for (int64_t start = begin; start < end; start += kRun) {
    const int64_t size = std::min(kRun, end - start);
    const size_t bytes = static_cast<size_t>(size) * info(a.dtype()).item_size;
    if (a.dtype() == b.dtype() && std::memcmp(stored_a.read(start, size), stored_b.read(start, size), bytes) == 0) {
      continue;
    }
    const std::byte *run_a = wide_a.read(start, size), *run_b = wide_b.read(start, size);
    if (wide_a.dtype() != DType::Float64 || wide_b.dtype() != DType::Float64) {
      for (int64_t at = 0; at < size; ++at) {
        add_exactly(number_at(run_a, wide_a.dtype(), at), number_at(run_b, wide_b.dtype(), at), start + at, tolerance,
                    total);
      }
      continue;
    }
    const auto *x = reinterpret_cast<const double*>(run_a), *y = reinterpret_cast<const double*>(run_b);
    Comparison run;
    measure(x, y, size, tolerance, &run);
    if (run.largest > total.largest) {
      int64_t at = 0;
      while (at + 1 < size && std::abs(x[at] - y[at]) != run.largest) ++at;
      run.position = start + at;
    } else {
      run.largest = 0;
    }
    merge(total, run);
  }
  return total;
}

void check_shapes(const Tensor& a, const Tensor& b) {
  if (a.shape() == b.shape()) return;
  fail(Code::Shape, "compare: the shapes ", to_string(a.shape()), " and ", to_string(b.shape()), " differ.");
}

}  // namespace

Comparison compare(const Tensor& a, const Tensor& b, Tolerance tolerance) {
  check_shapes(a, b);
  Comparison total;
  if (a.size() == 0) return total;
  std::mutex mutex;
  split_work(static_cast<size_t>(a.size()), kGrain, [&](size_t begin, size_t end) {
    const Comparison part = compare_range(a, b, static_cast<int64_t>(begin), static_cast<int64_t>(end), tolerance);
    const std::lock_guard lock(mutex);
    merge(total, part);
  });
  return total;
}

int64_t count_different_bytes(const Tensor& a, const Tensor& b) {
  check_shapes(a, b);
  if (a.dtype() != b.dtype()) fail(Code::DType, "compare: bytes are compared only within one dtype.");
  if (a.size() == 0) return 0;
  std::atomic<int64_t> total{0};
  split_work(static_cast<size_t>(a.size()), kGrain, [&](size_t begin, size_t end) {
    Runs runs_a(a, a.dtype()), runs_b(b, b.dtype());
    int64_t count = 0;
    for (auto start = static_cast<int64_t>(begin); start < static_cast<int64_t>(end); start += kRun) {
      const int64_t size = std::min(kRun, static_cast<int64_t>(end) - start);
      const size_t bytes = static_cast<size_t>(size) * info(a.dtype()).item_size;
      const std::byte *x = runs_a.read(start, size), *y = runs_b.read(start, size);
      if (std::memcmp(x, y, bytes) == 0) continue;
      for (size_t at = 0; at < bytes; ++at) count += x[at] != y[at];
    }
    total += count;
  });
  return total;
}

}  // namespace tensorspan
