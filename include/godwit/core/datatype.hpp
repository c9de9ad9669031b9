// Open MPI's datatypes and operations in the core's terms.
#pragma once

#include <optional>

#include "godwit/core/layout.hpp"
#include "godwit/core/reduce.hpp"
#include "godwit/mca/ompi.hpp"

namespace godwit {

/// Whether any number of items of `type` lie side by side. Their first byte is at `true_lb`.
[[nodiscard]] inline bool is_dense(const ompi_datatype_t& type) {
  return (type.super.flags & OPAL_DATATYPE_FLAG_NO_GAPS) != 0;
}

[[nodiscard]] Layout layout_of(const ompi_datatype_t& type, std::size_t count);

/// By the `id` of a predefined datatype.
extern const std::array<Element, OMPI_DATATYPE_MAX_PREDEFINED> element_by_id;

/// The one predefined type that `type` is built from; opaque if there is none or MPI has no
/// arithmetic for it.
[[nodiscard]] Element element_of_any(const ompi_datatype_t& type);

/// Whether `element_by_id` knows the type.
[[nodiscard, gnu::always_inline]] inline bool has_element_id(const ompi_datatype_t& type) {
  // Sixteen bytes of Fortran and of C share an id, but on x86 not a format.
  return (type.super.flags & OMPI_DATATYPE_FLAG_PREDEFINED) != 0 && type.super.size < 16;
}

[[nodiscard]] inline Element element_of(const ompi_datatype_t& type) {
  return has_element_id(type) ? element_by_id[type.id] : element_of_any(type);
}

/// Empty for a user's own operation.
[[nodiscard]] inline std::optional<Op> op_of(const ompi_op_t& op) {
  const auto position = static_cast<unsigned>(op.o_f_to_c_index - OMPI_OP_BASE_FORTRAN_MAX);
  if (position > static_cast<unsigned>(Op::no_op)) return {};
  return static_cast<Op>(position);
}

}  // namespace godwit
