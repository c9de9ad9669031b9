// The one way to include Open MPI's internal headers, which are C that C++ accepts only with help.
#pragma once

// Whichever of this and mpi.h comes first decides whether mpi.h shows its internal side.
#include <ompi_config.h>

// One header opens a block that it never closes and several open none, so one block holds all.
#undef BEGIN_C_DECLS
#undef END_C_DECLS
#define BEGIN_C_DECLS
#define END_C_DECLS

#include <pmix.h>

extern "C" {
#include <ompi/datatype/ompi_datatype.h>
#include <opal/class/opal_hash_table.h>
}

// These two absorb the only implicit conversions from void* in the headers below.
inline int opal_hash_table_get_value_ptr(opal_hash_table_t* table, const void* key, size_t size,
                                         void* value) {
  return opal_hash_table_get_value_ptr(table, key, size, static_cast<void**>(value));
}

inline int32_t ompi_datatype_copy_content_same_ddt(const ompi_datatype_t* type, size_t count,
                                                   void* to, void* from) {
  return ompi_datatype_copy_content_same_ddt(type, count, static_cast<char*>(to),
                                             static_cast<char*>(from));
}

extern "C" {
#include <ompi/communicator/communicator.h>
#include <ompi/mca/bml/base/base.h>
#include <ompi/mca/mtl/base/base.h>
#include <ompi/mca/mtl/mtl.h>
#include <ompi/mca/osc/base/base.h>
#include <ompi/mca/osc/osc.h>
#include <ompi/mca/part/base/base.h>
#include <ompi/mca/part/part.h>
#include <ompi/mca/pml/base/base.h>
#include <ompi/mca/pml/base/pml_base_bsend.h>
#include <ompi/mca/pml/pml.h>
#include <ompi/message/message.h>
#include <ompi/op/op.h>
#include <ompi/proc/proc.h>
#include <ompi/request/request.h>
#include <ompi/runtime/mpiruntime.h>
#include <ompi/runtime/params.h>
#include <ompi/win/win.h>
#include <opal/datatype/opal_convertor.h>
#include <opal/mca/accelerator/base/base.h>
#include <opal/mca/base/mca_base_pvar.h>
#include <opal/mca/btl/base/base.h>
#include <opal/mca/btl/btl.h>
#include <opal/mca/installdirs/installdirs.h>
#include <opal/mca/mpool/base/base.h>
#include <opal/mca/pmix/pmix-internal.h>
#include <opal/mca/rcache/base/base.h>
#include <opal/mca/smsc/base/base.h>
#include <opal/runtime/opal.h>
#include <opal/runtime/opal_progress.h>
}
