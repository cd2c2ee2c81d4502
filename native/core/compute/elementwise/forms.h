#pragma once

#include <complex>
#include <concepts>

// An operation's arithmetic is a struct in arithmetic.h or functions.h, with these static members:
//
// - `element<T>`, of one or two elements, is the reference. Its constraint says which dtypes the operation takes.
// - `vector<M>`, of one or two vectors, is optional, and serves float32 and float64 on both AVX2 and AVX-512. `M` is
//   the `Math` of vector_math.h.
// - `float_loop` is optional too. It is a whole kernel, which serves float32 in place of `vector`.
namespace tensorspan::elementwise {

template <typename T>
concept IsComplex = std::is_class_v<T>;
template <typename T>
concept IsOrdered = !IsComplex<T>;
template <typename T>
concept IsInexact = !std::integral<T>;

/// An operation derives from this when the compiler can vectorize its `element`, which is then also run on padding and
/// so must not throw.
struct CompilerVectorized {};

/// An operation derives from this when its `element` also gives a signed integer's bits from the unsigned type. It is
/// then run as unsigned, which wraps.
struct SignBlind : CompilerVectorized {};

template <typename T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

}  // namespace tensorspan::elementwise
