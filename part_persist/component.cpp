// part godwit_persist: the entry points that Open MPI calls.
#include "godwit/mca/component.hpp"

#include "engine.hpp"
#include "errors.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/net/partition_board.hpp"

extern "C"
    [[gnu::visibility("default")]] mca_part_base_component_t mca_part_godwit_persist_component;

namespace godwit::part {
namespace {

constexpr int priority_above_stock = 50;

bool overflows(const Arguments& given) {
  const auto& type = given.type->super;
  const std::size_t widest =
      std::max<std::size_t>({type.size, std::size_t(std::abs(type.ub - type.lb)), 1});
  return given.count > PTRDIFF_MAX / widest / given.partitions;
}

/// The bindings check none of this.
int check(const Arguments& given) {
  if (ompi_comm_invalid(given.comm) != 0) return MPI_ERR_COMM;
  if (given.partitions == 0 || given.partitions > INT_MAX) return error_code(Fault::no_partitions);
  if (given.type == nullptr || given.type == MPI_DATATYPE_NULL ||
      ompi_datatype_is_committed(given.type) == 0) {
    return MPI_ERR_TYPE;
  }
  if (overflows(given)) return MPI_ERR_COUNT;
  if (given.tag < 0 || given.tag > mca_pml.pml_max_tag) return MPI_ERR_TAG;
  if (given.rank == MPI_PROC_NULL) return MPI_SUCCESS;
  if (ompi_comm_peer_invalid(given.comm, given.rank) != 0) return MPI_ERR_RANK;
  const bool starts_at_null = given.buffer == nullptr && given.type->super.true_lb == 0;
  const bool empty = given.count == 0 || given.type->super.size == 0;
  return starts_at_null && !empty ? MPI_ERR_BUFFER : MPI_SUCCESS;
}

int init_request(const Arguments& arguments, ompi_request_t** request) {
  return mca::guarded([&] {
    if (const int error = check(arguments); error != 0) return error;
    try {
      *request = &create_request(arguments);
    } catch (const RouteError& failure) {
      return failure.code;
    }
    return MPI_SUCCESS;
  });
}

int init_receive(void* buffer, size_t partitions, size_t count, ompi_datatype_t* type, int source,
                 int tag, ompi_communicator_t* comm, ompi_info_t* /*info*/,
                 ompi_request_t** request) {
  return init_request({false, buffer, partitions, count, type, source, tag, comm}, request);
}

int init_send(const void* buffer, size_t partitions, size_t count, ompi_datatype_t* type,
              int destination, int tag, ompi_communicator_t* comm, ompi_info_t* /*info*/,
              ompi_request_t** request) {
  return init_request({true, buffer, partitions, count, type, destination, tag, comm}, request);
}

int mark_ready(size_t first, size_t last, ompi_request_t* request) {
  return static_cast<PartRequest*>(request)->mark_ready(first, last);
}

int has_arrived(size_t first, size_t last, int* flag, ompi_request_t* request) {
  if (flag == nullptr) return MPI_ERR_ARG;
  *flag = 1;
  if (request == MPI_REQUEST_NULL) return MPI_SUCCESS;
  return mca::guarded(
      [&] { return query(*static_cast<PartRequest*>(request), first, last, *flag); });
}

mca_part_base_module_t module = {
    .part_precv_init = init_receive,
    .part_psend_init = init_send,
    .part_start = start_all,
    .part_pready = mark_ready,
    .part_parrived = has_arrived,
};

int register_parameters() {
  const std::array own{&settings.stage_limit, &settings.adaptive_limit, &settings.use_rdma};
  return mca::register_component(mca_part_godwit_persist_component.partm_version, own);
}

int open_component() {
  return mca::guarded([]() -> int {
    const mca_base_component_t& component = mca_part_godwit_persist_component.partm_version;
    if (!mca::admit(component)) return OMPI_ERR_NOT_AVAILABLE;
    // Only names on this list are considered. The framework frees the string.
    opal_pointer_array_add(&mca_part_base_part, strdup(component.mca_component_name));
    return OMPI_SUCCESS;
  });
}

/// If any two ranks differ, then so does some rank with Godwit from the rank after it.
void insist_on_one_component() {
  const auto own = static_cast<std::uint64_t>(mca::self());
  const std::uint64_t rank = own & UINT32_MAX;
  const ProcessId next{own - rank + (rank + 1) % mca::job_size()};
  if (next == mca::self() || net::has_local_partition_board(next)) return;
  mca::fatal(text(mca::describe(next),
                  " does not use part godwit_persist, but this rank does. Give every rank the same "
                  "environment and --mca options, or add --mca part persist"));
}

/// Open MPI never closes this framework.
void clean_up(void* /*unused*/) {
  mca::guarded([] {
    drop_requests();
    forget_contexts();
    forget_error_codes();
    net::close_remote_partition_board();
    return OMPI_SUCCESS;
  });
}

mca_part_base_module_t* select(int* priority, bool /*progress_threads*/, bool /*mpi_threads*/) {
  const int status = mca::guarded([]() -> int {
    if (!mca::admit(mca_part_godwit_persist_component.partm_version)) return OMPI_ERR_NOT_AVAILABLE;
    if (net::local_partition_board() == nullptr) {
      mca::warn_once("part godwit_persist steps aside: it needs mpool godwit, which is not in use");
      return OMPI_ERR_NOT_AVAILABLE;
    }
    insist_on_one_component();
    opal_finalize_append_cleanup(clean_up, "part godwit_persist", nullptr);
    return OMPI_SUCCESS;
  });
  *priority = priority_above_stock;
  return status == OMPI_SUCCESS ? &module : nullptr;
}

}  // namespace
}  // namespace godwit::part

mca_part_base_component_t mca_part_godwit_persist_component = {
    .partm_version = {MCA_PART_BASE_VERSION_2_0_0, .mca_component_name = "godwit_persist",
                      .mca_open_component = godwit::part::open_component,
                      .mca_register_component_params = godwit::part::register_parameters},
    .partm_init = godwit::part::select,
};
