#include "godwit/core/datatype.hpp"

#include "godwit/core/layout_hold.hpp"

extern "C" {
#include <ompi/datatype/ompi_datatype_internal.h>
#include <opal/datatype/opal_datatype_internal.h>
}

namespace godwit {
namespace {

static_assert(sizeof(Step) == sizeof(dt_elem_desc) && Step::loop_start == OPAL_DATATYPE_LOOP &&
              Step::loop_end == OPAL_DATATYPE_END_LOOP);
static_assert(offsetof(Step, unit) == offsetof(ddt_elem_desc, common.type) &&
              offsetof(Step, count) == offsetof(ddt_elem_desc, count) &&
              offsetof(Step, units) == offsetof(ddt_elem_desc, blocklen) &&
              offsetof(Step, stride) == offsetof(ddt_elem_desc, extent) &&
              offsetof(Step, offset) == offsetof(ddt_elem_desc, disp));
static_assert(offsetof(Step, count) == offsetof(ddt_loop_desc, items) &&
              offsetof(Step, repeats) == offsetof(ddt_loop_desc, loops) &&
              offsetof(Step, offset) == offsetof(ddt_loop_desc, extent) &&
              offsetof(Step, count) == offsetof(ddt_endloop_desc, items));
static_assert(static_cast<int>(Op::no_op) == OMPI_OP_BASE_FORTRAN_NO_OP - OMPI_OP_BASE_FORTRAN_MAX);

const auto unit_sizes = [] {
  std::array<std::size_t, OPAL_DATATYPE_MAX_PREDEFINED> sizes{};
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = opal_datatype_basicDatatypes[i]->size;
  return sizes;
}();

constexpr Element integer_of(size_t size) { return size == 8 ? Element::int64 : Element::int32; }
constexpr Element real_of(size_t size) { return size == 8 ? Element::float64 : Element::float32; }

constexpr Element element_for(int id) {
  using enum Element;
  switch (id) {
    case OMPI_DATATYPE_MPI_INT8_T: return int8;
    case OMPI_DATATYPE_MPI_UINT8_T:
    case OMPI_DATATYPE_MPI_CHARACTER:
    case OMPI_DATATYPE_MPI_BOOL:
    case OMPI_DATATYPE_MPI_C_BOOL: return uint8;
    case OMPI_DATATYPE_MPI_INT16_T: return int16;
    case OMPI_DATATYPE_MPI_UINT16_T: return uint16;
    case OMPI_DATATYPE_MPI_INT32_T:
    case OMPI_DATATYPE_MPI_WCHAR: return int32;
    case OMPI_DATATYPE_MPI_UINT32_T: return uint32;
    case OMPI_DATATYPE_MPI_INT64_T:
    case OMPI_DATATYPE_MPI_LONG:
    case OMPI_DATATYPE_MPI_AINT:
    case OMPI_DATATYPE_MPI_OFFSET:
    case OMPI_DATATYPE_MPI_COUNT: return int64;
    case OMPI_DATATYPE_MPI_UINT64_T:
    case OMPI_DATATYPE_MPI_UNSIGNED_LONG: return uint64;
    case OMPI_DATATYPE_MPI_INTEGER:
    case OMPI_DATATYPE_MPI_LOGICAL: return integer_of(sizeof(MPI_Fint));
    case OMPI_DATATYPE_MPI_SHORT_FLOAT: return float16;
    case OMPI_DATATYPE_MPI_FLOAT: return float32;
    case OMPI_DATATYPE_MPI_REAL: return real_of(OMPI_SIZEOF_FORTRAN_REAL);
    case OMPI_DATATYPE_MPI_DOUBLE:
    case OMPI_DATATYPE_MPI_DOUBLE_PRECISION: return float64;
    case OMPI_DATATYPE_MPI_LONG_DOUBLE: return long_double;
    case OMPI_DATATYPE_MPI_COMPLEX4:
    case OMPI_DATATYPE_MPI_C_SHORT_FLOAT_COMPLEX: return complex16;
    case OMPI_DATATYPE_MPI_COMPLEX8:
    case OMPI_DATATYPE_MPI_COMPLEX:
    case OMPI_DATATYPE_MPI_C_COMPLEX:
    case OMPI_DATATYPE_MPI_C_FLOAT_COMPLEX: return complex32;
    case OMPI_DATATYPE_MPI_COMPLEX16:
    case OMPI_DATATYPE_MPI_DOUBLE_COMPLEX:
    case OMPI_DATATYPE_MPI_C_DOUBLE_COMPLEX: return complex64;
    case OMPI_DATATYPE_MPI_COMPLEX32: return complex128;
    case OMPI_DATATYPE_MPI_LONG_DOUBLE_COMPLEX:
    case OMPI_DATATYPE_MPI_C_LONG_DOUBLE_COMPLEX: return complex_long_double;
    case OMPI_DATATYPE_MPI_2INT:
    case OMPI_DATATYPE_MPI_2INTEGER: return int_int;
    case OMPI_DATATYPE_MPI_2REAL: return float_float;
    case OMPI_DATATYPE_MPI_2DBLPREC: return double_double;
    case OMPI_DATATYPE_MPI_SHORT_INT: return short_int;
    case OMPI_DATATYPE_MPI_LONG_INT: return long_int;
    case OMPI_DATATYPE_MPI_FLOAT_INT: return float_int;
    case OMPI_DATATYPE_MPI_DOUBLE_INT: return double_int;
    case OMPI_DATATYPE_MPI_LONG_DOUBLE_INT: return long_double_int;
    default: return opaque;
  }
}

}  // namespace

constinit const std::array<Element, OMPI_DATATYPE_MAX_PREDEFINED> element_by_id = [] {
  std::array<Element, OMPI_DATATYPE_MAX_PREDEFINED> elements{};
  for (int id = 0; id < OMPI_DATATYPE_MAX_PREDEFINED; ++id) elements[id] = element_for(id);
  return elements;
}();

Element element_of_any(const ompi_datatype_t& type) {
  const ompi_datatype_t* basic =
      ompi_datatype_get_single_predefined_type_from_args(const_cast<ompi_datatype_t*>(&type));
  if (basic == nullptr || basic->id < 0 || basic->id >= OMPI_DATATYPE_MAX_PREDEFINED) {
    return Element::opaque;
  }
  const Element element =
      basic == &ompi_mpi_real16.dt ? Element::float128 : element_by_id[basic->id];
  return Reduction{Op::replace, element}.element_size() == basic->super.size ? element
                                                                             : Element::opaque;
}

Layout layout_of(const ompi_datatype_t& type, std::size_t count) {
  const opal_datatype_t& shape = type.super;
  const std::size_t bytes = shape.size * count;
  if (bytes == 0) return {};
  if (is_dense(type) || (count == 1 && (shape.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0)) {
    return {bytes, shape.true_lb, shape.true_lb + static_cast<std::ptrdiff_t>(bytes)};
  }
  const std::ptrdiff_t extent = shape.ub - shape.lb;
  const auto reach = static_cast<std::ptrdiff_t>((count - 1) * extent);
  const dt_type_desc_t& description = shape.opt_desc.used > 0 ? shape.opt_desc : shape.desc;
  return {.bytes = bytes,
          .low = shape.true_lb + std::min<std::ptrdiff_t>(reach, 0),
          .high = shape.true_ub + std::max<std::ptrdiff_t>(reach, 0),
          .steps = reinterpret_cast<const Step*>(description.desc),
          .step_count = description.used,
          .count = count,
          .extent = extent,
          .unit_sizes = unit_sizes.data(),
          .datatype = ompi_datatype_is_predefined(&type) != 0
                          ? nullptr
                          : const_cast<ompi_datatype_t*>(&type)};
}

LayoutHold::LayoutHold(const Layout& layout) : datatype_{layout.datatype} {
  if (datatype_ != nullptr) OBJ_RETAIN(datatype_);
}

void LayoutHold::release() { OBJ_RELEASE(datatype_); }

}  // namespace godwit
