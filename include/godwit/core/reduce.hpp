// MPI's predefined operations, as kernels over packed elements.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace godwit {

/// In the order of their Fortran handles.
enum class Op : std::uint8_t {
  max,
  min,
  sum,
  prod,
  land,
  band,
  lor,
  bor,
  lxor,
  bxor,
  maxloc,
  minloc,
  replace,
  no_op,
  compare_swap,  // Its source is the new value followed by the expected one.
};

enum class Element : std::uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  long_double,
  float128,
  complex16,
  complex32,
  complex64,
  complex_long_double,
  complex128,  // Named after each half.
  int_int,
  short_int,
  long_int,
  float_int,
  double_int,
  long_double_int,
  float_float,
  double_double,
  opaque,  // Bytes that can only be read and replaced.
};

inline constexpr std::size_t op_count = static_cast<std::size_t>(Op::compare_swap) + 1;
inline constexpr std::size_t element_count = static_cast<std::size_t>(Element::opaque) + 1;
inline constexpr std::size_t largest_element = 32;

/// target = target OP source, for each element in `bytes`. Neither need be aligned. Pairs are
/// packed, without the padding of their C structure.
using Kernel = void (*)(std::byte* target, const std::byte* source, std::size_t bytes);

struct ElementKernels {
  std::size_t size;
  std::array<Kernel, op_count> by_op;
};
/// Filled when the library is loaded, with the widest vectors that this processor has.
extern const std::array<ElementKernels, element_count> element_kernels;

struct Reduction {
  Op op;
  Element element;

  /// Null if MPI does not define the operation on the element.
  [[nodiscard]] Kernel kernel() const { return row().by_op[static_cast<std::size_t>(op)]; }
  [[nodiscard]] std::size_t element_size() const { return row().size; }
  [[nodiscard]] bool is_integer_sum() const { return op == Op::sum && element <= Element::uint64; }
  /// How many source bytes go with `bytes` of the target.
  [[nodiscard]] std::size_t source_bytes(std::size_t bytes) const {
    if (op == Op::no_op) return 0;
    return op == Op::compare_swap ? 2 * bytes : bytes;
  }

 private:
  [[nodiscard]] const ElementKernels& row() const {
    return element_kernels[static_cast<std::size_t>(element)];
  }
};

}  // namespace godwit
