// This header is included once for each instruction set, in a namespace that defines kVectorBytes.

template <typename T>
using Vector = typename VectorOf<T, kVectorBytes>::Type;

template <typename V, typename T>
V load(const T* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <typename V, typename T>
void store(T* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// `V` is a vector or a single value, here and below. Min and Max keep `total` when either is NaN.
template <Fold F, typename T, typename V>
V combine_numbers(V total, V value) {
  if constexpr (F == Fold::Sum) {
    return total + value;
#ifdef TENSORSPAN_X86
  } else if constexpr (kVectorBytes > 16 && sizeof(V) >= 16 && std::is_floating_point_v<T>) {
    // Compilers turn the conditional below into a comparison and a blend, which take three times as long.
    V result;
    if constexpr (F == Fold::Min && sizeof(T) == 4) asm("vminps %2, %1, %0" : "=v"(result) : "v"(value), "v"(total));
    if constexpr (F == Fold::Max && sizeof(T) == 4) asm("vmaxps %2, %1, %0" : "=v"(result) : "v"(value), "v"(total));
    if constexpr (F == Fold::Min && sizeof(T) == 8) asm("vminpd %2, %1, %0" : "=v"(result) : "v"(value), "v"(total));
    if constexpr (F == Fold::Max && sizeof(T) == 8) asm("vmaxpd %2, %1, %0" : "=v"(result) : "v"(value), "v"(total));
    return result;
#endif
  } else {
    return (F == Fold::Min ? value < total : value > total) ? value : total;
  }
}

template <Fold F, typename T, typename V>
V combine(V total, V value) {
  const V result = combine_numbers<F, T>(total, value);
  if constexpr (F == Fold::Sum) return result;
  return value != value ? value : result;
}

template <Fold F, typename T, size_t Bytes>
T fold_lanes(typename VectorOf<T, Bytes>::Type lanes) {
  if constexpr (Bytes == 2 * sizeof(T)) {
    return combine_numbers<F, T, T>(lanes[0], lanes[1]);
  } else {
    typename VectorOf<T, Bytes / 2>::Type halves[2];
    __builtin_memcpy(halves, &lanes, Bytes);
    return fold_lanes<F, T, Bytes / 2>(combine_numbers<F, T>(halves[0], halves[1]));
  }
}

/// This distance is in bytes. The processor's own prefetching stops at the end of each page.
constexpr size_t kLookAhead = 4096;

template <Fold F, typename T>
T along(const T* values, int64_t count) {
  using V = Vector<T>;
  constexpr int64_t kLanes = sizeof(V) / sizeof(T);
  constexpr T kIdentity = identity_of<F, T>();
  V a = V{} + kIdentity, b = a, c = a, d = a;
  // A sum is the cheapest way to notice NaN. Opposite infinities set it off too, so it only calls for a search.
  V alarm{};
  constexpr bool kWatches = F != Fold::Sum && std::is_floating_point_v<T>;
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    for (size_t line = 0; line < 4 * sizeof(V); line += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(values + i) + kLookAhead + line));
    }
    const V w = load<V>(values + i), x = load<V>(values + i + kLanes);
    const V y = load<V>(values + i + 2 * kLanes), z = load<V>(values + i + 3 * kLanes);
    a = combine_numbers<F, T>(a, w);
    b = combine_numbers<F, T>(b, x);
    c = combine_numbers<F, T>(c, y);
    d = combine_numbers<F, T>(d, z);
    if constexpr (kWatches) alarm += (w + x) + (y + z);
  }
  for (; i + kLanes <= count; i += kLanes) {
    a = combine_numbers<F, T>(a, load<V>(values + i));
    if constexpr (kWatches) alarm += load<V>(values + i);
  }
  const T total =
      fold_lanes<F, T, sizeof(V)>(combine_numbers<F, T>(combine_numbers<F, T>(a, b), combine_numbers<F, T>(c, d)));
  const T sum = fold_lanes<Fold::Sum, T, sizeof(V)>(alarm);
  if (sum != sum) i = 0;
  if (i == count) return total;
  T rest = kIdentity;
  for (; i < count; ++i) rest = combine<F, T>(rest, values[i]);
  return combine<F, T>(total, rest);
}

/// Takes whole `V`s from column `i` on, and gives the column at which it stopped.
template <Fold F, typename V, typename T>
int64_t across_from(int64_t i, const T* const* rows, int row_count, int64_t width, T* totals) {
  constexpr int64_t kLanes = sizeof(V) / sizeof(T);
  if (row_count == kRowsAtOnce) {
    const T *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    for (; i + kLanes <= width; i += kLanes) {
      const V four =
          combine<F, T>(combine<F, T>(load<V>(a + i), load<V>(b + i)), combine<F, T>(load<V>(c + i), load<V>(d + i)));
      store(totals + i, combine<F, T>(load<V>(totals + i), four));
    }
  }
  for (; i + kLanes <= width; i += kLanes) {
    V total = load<V>(totals + i);
    for (int row = 0; row < row_count; ++row) total = combine<F, T>(total, load<V>(rows[row] + i));
    store(totals + i, total);
  }
  return i;
}

template <Fold F, typename T>
void across(const T* const* rows, int row_count, int64_t width, T* totals) {
  across_from<F, T>(across_from<F, Vector<T>>(0, rows, row_count, width, totals), rows, row_count, width, totals);
}

template <Fold F, typename V, typename T>
int64_t compete_from(int64_t i, const T* row, int64_t width, T mark, T* best, T* marks) {
  constexpr int64_t kLanes = sizeof(V) / sizeof(T);
  const V new_mark = V{} + mark;
  for (; i + kLanes <= width; i += kLanes) {
    const V old = load<V>(best + i);
    const V old_mark = load<V>(marks + i);
    const V next = combine<F, T>(old, load<V>(row + i));
    const V unless_nan = next == old ? old_mark : new_mark;
    store(marks + i, old == old ? unless_nan : old_mark);
    store(best + i, next);
  }
  return i;
}

template <Fold F, typename T>
void compete(const T* row, int64_t width, T mark, T* best, T* marks) {
  compete_from<F, T>(compete_from<F, Vector<T>>(0, row, width, mark, best, marks), row, width, mark, best, marks);
}

template <Fold F, typename T>
FoldKernels<T> kernels() {
  if constexpr (F == Fold::Sum) {
    return {along<F, T>, across<F, T>, nullptr};
  } else {
    return {along<F, T>, across<F, T>, compete<F, T>};
  }
}
