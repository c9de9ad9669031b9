#include "godwit/core/reduce.hpp"

#include <type_traits>

#include "godwit/core/copy.hpp"

namespace godwit {
namespace {

#if defined(__x86_64__)
using Quad = __float128;
#else
using Quad = long double;
#endif

template <class Part>
struct Complex {
  Part real, imaginary;

  Complex operator+(Complex other) const {
    return {static_cast<Part>(real + other.real), static_cast<Part>(imaginary + other.imaginary)};
  }
  Complex operator*(Complex other) const {
    return {static_cast<Part>(real * other.real - imaginary * other.imaginary),
            static_cast<Part>(real * other.imaginary + imaginary * other.real)};
  }
};

template <class Value, class Index>
struct [[gnu::packed]] Pair {
  Value value;
  Index index;
};

template <Op op, class T>
[[gnu::always_inline]] inline T combine(T a, T b) {
  // Integers wrap, which C++ defines only for unsigned types at least as wide as int.
  using Wide = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  using Number = std::conditional_t<std::is_integral_v<T>, Wide, T>;
  if constexpr (op == Op::max) return a > b ? a : b;
  if constexpr (op == Op::min) return a < b ? a : b;
  if constexpr (op == Op::sum)
    return static_cast<T>(static_cast<Number>(a) + static_cast<Number>(b));
  if constexpr (op == Op::prod)
    return static_cast<T>(static_cast<Number>(a) * static_cast<Number>(b));
  if constexpr (op == Op::land) return (a != 0) & (b != 0);
  if constexpr (op == Op::lor) return (a != 0) | (b != 0);
  if constexpr (op == Op::lxor) return (a != 0) ^ (b != 0);
  if constexpr (op == Op::band) return a & b;
  if constexpr (op == Op::bor) return a | b;
  if constexpr (op == Op::bxor) return a ^ b;
  if constexpr (op == Op::maxloc || op == Op::minloc) {
    if (a.value == b.value) return a.index < b.index ? a : b;
    return (op == Op::maxloc ? b.value > a.value : b.value < a.value) ? b : a;
  }
}

template <Op op, class T>
[[gnu::always_inline]] inline void reduce(std::byte* __restrict target,
                                          const std::byte* __restrict source, std::size_t bytes) {
  if (bytes == sizeof(T)) return store(target, combine<op>(load<T>(target), load<T>(source)));
  const std::size_t count = bytes / sizeof(T);
#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; ++i) {
    std::byte* place = target + i * sizeof(T);
    store(place, combine<op>(load<T>(place), load<T>(source + i * sizeof(T))));
  }
}

template <Op op, class T>
void portable(std::byte* target, const std::byte* source, std::size_t bytes) {
  reduce<op, T>(target, source, bytes);
}

#if defined(__x86_64__)
template <Op op, class T>
[[gnu::target("avx2")]] void with_avx2(std::byte* target, const std::byte* source,
                                       std::size_t bytes) {
  reduce<op, T>(target, source, bytes);
}

template <Op op, class T>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] void with_avx512(std::byte* target,
                                                                       const std::byte* source,
                                                                       std::size_t bytes) {
  reduce<op, T>(target, source, bytes);
}
#endif

template <Op op, class T>
Kernel best_kernel() {
#if defined(__x86_64__)
  // A complex product stays portable: fused multiply-add would round differently from node to node.
  if constexpr (sizeof(T) <= 16 && (std::is_integral_v<T> || std::is_same_v<T, float> ||
                                    std::is_same_v<T, double> || op == Op::sum)) {
    __builtin_cpu_init();
    if (__builtin_cpu_supports("x86-64-v4")) return with_avx512<op, T>;
    if (__builtin_cpu_supports("avx2")) return with_avx2<op, T>;
  }
#endif
  return portable<op, T>;
}

void replace(std::byte* target, const std::byte* source, std::size_t bytes) {
  copy_bytes(target, source, bytes);
}

void leave(std::byte* /*target*/, const std::byte* /*source*/, std::size_t /*bytes*/) {}

template <class T>
void compare_swap(std::byte* target, const std::byte* source, std::size_t /*bytes*/) {
  if (std::memcmp(target, source + sizeof(T), sizeof(T)) == 0) store(target, load<T>(source));
}

template <class T, Op... ops>
ElementKernels row() {
  ElementKernels kernels{sizeof(T), {}};
  auto set = [&kernels](Op op, Kernel kernel) { kernels.by_op[static_cast<size_t>(op)] = kernel; };
  (set(ops, best_kernel<ops, T>()), ...);
  set(Op::replace, replace);
  set(Op::no_op, leave);
  set(Op::compare_swap, compare_swap<std::array<std::byte, sizeof(T)>>);
  return kernels;
}

template <class T>
ElementKernels integer() {
  // Only the order depends on the sign, so both signs share the other kernels.
  ElementKernels kernels = row<std::make_unsigned_t<T>, Op::sum, Op::prod, Op::land, Op::band,
                               Op::lor, Op::bor, Op::lxor, Op::bxor>();
  kernels.by_op[static_cast<size_t>(Op::max)] = best_kernel<Op::max, T>();
  kernels.by_op[static_cast<size_t>(Op::min)] = best_kernel<Op::min, T>();
  return kernels;
}

template <class T>
ElementKernels real() {
  return row<T, Op::max, Op::min, Op::sum, Op::prod>();
}

template <class T>
ElementKernels complex() {
  return row<Complex<T>, Op::sum, Op::prod>();
}

template <class Value, class Index>
ElementKernels pair() {
  return row<Pair<Value, Index>, Op::maxloc, Op::minloc>();
}

}  // namespace

const std::array<ElementKernels, element_count> element_kernels{
    integer<std::int8_t>(),
    integer<std::uint8_t>(),
    integer<std::int16_t>(),
    integer<std::uint16_t>(),
    integer<std::int32_t>(),
    integer<std::uint32_t>(),
    integer<std::int64_t>(),
    integer<std::uint64_t>(),
    real<_Float16>(),
    real<float>(),
    real<double>(),
    real<long double>(),
    real<Quad>(),
    complex<_Float16>(),
    complex<float>(),
    complex<double>(),
    complex<long double>(),
    complex<Quad>(),
    pair<int, int>(),
    pair<short, int>(),
    pair<long, int>(),
    pair<float, int>(),
    pair<double, int>(),
    pair<long double, int>(),
    pair<float, float>(),
    pair<double, double>(),
    row<std::byte>(),
};

}  // namespace godwit
