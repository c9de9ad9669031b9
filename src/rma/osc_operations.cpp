// Open MPI's calls for operations. Each first tries the short way, for dense datatypes.
#include "godwit/core/datatype.hpp"
#include "godwit/core/pool.hpp"
#include "godwit/core/request.hpp"
#include "godwit/mca/component.hpp"
#include "osc_module.hpp"

namespace godwit::rma {
namespace {

struct WindowRequest : Request {
  WindowRequest()
      : Request{OMPI_REQUEST_WIN,
                [](Request& done) { pool().give(static_cast<WindowRequest&>(done)); }} {}
  static SharedPool<WindowRequest>& pool() {
    static auto* const requests = new SharedPool<WindowRequest>;  // Outlives Open MPI's classes.
    return *requests;
  }
};

struct Typed {
  const void* buffer = nullptr;
  int count = 0;
  const ompi_datatype_t* type = nullptr;

  [[nodiscard]] Buffer as_buffer() const { return {address_of(buffer), layout_of(*type, count)}; }
};

/// The arguments of any operation. A buffer that the operation does not use is not looked at.
struct Call {
  Action action;
  Typed source;
  Typed result;
  int rank;
  std::ptrdiff_t displacement;
  Typed target;
  Op op;
  ompi_win_t* win;
  ompi_request_t** request;
};

[[nodiscard]] bool is_plain(const ompi_datatype_t& type) {
  return is_dense(type) && type.super.true_lb == 0;
}

Status describe(const Call& call, Operation& operation) {
  operation.target = call.target.as_buffer();
  if (operation.effect.source_bytes(1) != 0) operation.source = call.source.as_buffer();
  if (operation.effect.has_result()) operation.result = call.result.as_buffer();
  // As with a send and a receive, the receiving buffer may be the longer.
  const bool sends = operation.effect.source_bytes(1) == 1;
  operation.bytes = (sends ? operation.source : operation.target).layout.bytes;
  if (operation.bytes > operation.target.layout.bytes ||
      operation.effect.result_bytes(operation.bytes) > operation.result.layout.bytes) {
    return Status::bad_type;
  }
  if (operation.target.layout.contiguous()) {
    operation.target.layout.high =
        operation.target.layout.low + static_cast<std::ptrdiff_t>(operation.bytes);
  }
  if (!operation.effect.atomic() || operation.bytes == 0) return Status::ok;
  operation.effect.reduction.element = element_of(*call.target.type);
  if (operation.effect.reduction.kernel() == nullptr) return Status::bad_op;
  return operation.effect.whole_elements(operation.bytes) == operation.bytes ? Status::ok
                                                                             : Status::bad_type;
}

[[gnu::noinline]] int issue_any(const Call& call) {
  return mca::guarded([&call] {
    Operation operation{{call.action, {call.op, Element::opaque}}};
    if (const Status status = describe(call, operation); status != Status::ok)
      return to_mpi(status);
    Window& window = module_of(call.win).window;
    if (call.request == nullptr)
      return to_mpi(window.access(call.rank, call.displacement, operation, nullptr));

    WindowRequest& request = WindowRequest::pool().take();
    request.open(false);
    request.req_mpi_object.win = call.win;
    request.begin();
    *call.request = &request;
    const Status status = window.access(call.rank, call.displacement, operation, &request);
    if (status != Status::ok) {
      request.finish();
      request.req_free(call.request);
    }
    return to_mpi(status);
  });
}

[[gnu::always_inline]] inline bool try_short_way(const Call& call) {
  const Typed& target = call.target;
  Effect effect{call.action, {call.op, Element::opaque}};
  auto like_target = [&target](const Typed& other) {
    return other.type == target.type && other.count == target.count;
  };
  if (!is_plain(*target.type) || (effect.has_result() && !like_target(call.result)) ||
      (!effect.only_reads() && call.op != Op::compare_swap && !like_target(call.source))) {
    return false;
  }
  if (effect.atomic()) {
    effect.reduction.element = element_of(*target.type);
    if (effect.reduction.kernel() == nullptr) return false;
  }
  const Piece piece{effect, target.type->super.size * static_cast<unsigned>(target.count), 0,
                    static_cast<const std::byte*>(call.source.buffer),
                    static_cast<std::byte*>(const_cast<void*>(call.result.buffer))};
  return module_of(call.win).window.try_access(call.rank, call.displacement, piece,
                                               call.request != nullptr);
}

[[gnu::always_inline]] inline int issue(const Call& call) {
  if (!try_short_way(call)) [[unlikely]] {
    return issue_any(Call{call});  // A copy, so that the short way need not store the arguments.
  }
  if (call.request != nullptr) *call.request = &ompi_request_empty;
  return MPI_SUCCESS;
}

[[gnu::always_inline]] inline int issue(Call call, const ompi_op_t* op) {
  const std::optional<Op> known = op_of(*op);
  if (!known || (*known == Op::no_op && call.action != Action::fetch)) return MPI_ERR_OP;
  call.op = *known;
  return issue(call);
}

// Each template serves the call with a request, which is its last argument, and the one without.
ompi_request_t** request_among() { return nullptr; }
ompi_request_t** request_among(ompi_request_t** request) { return request; }

template <class... Handle>
int put(const void* source, int count, ompi_datatype_t* type, int rank, std::ptrdiff_t displacement,
        int target_count, ompi_datatype_t* target_type, ompi_win_t* win, Handle... request) {
  return issue({Action::put,
                {source, count, type},
                {},
                rank,
                displacement,
                {nullptr, target_count, target_type},
                Op::replace,
                win,
                request_among(request...)});
}

template <class... Handle>
int get(void* result, int count, ompi_datatype_t* type, int rank, std::ptrdiff_t displacement,
        int target_count, ompi_datatype_t* target_type, ompi_win_t* win, Handle... request) {
  return issue({Action::get,
                {},
                {result, count, type},
                rank,
                displacement,
                {nullptr, target_count, target_type},
                Op::replace,
                win,
                request_among(request...)});
}

template <class... Handle>
int accumulate(const void* source, int count, ompi_datatype_t* type, int rank,
               std::ptrdiff_t displacement, int target_count, ompi_datatype_t* target_type,
               ompi_op_t* op, ompi_win_t* win, Handle... request) {
  return issue({Action::accumulate,
                {source, count, type},
                {},
                rank,
                displacement,
                {nullptr, target_count, target_type},
                {},
                win,
                request_among(request...)},
               op);
}

template <class... Handle>
int get_accumulate(const void* source, int count, ompi_datatype_t* type, void* result,
                   int result_count, ompi_datatype_t* result_type, int rank,
                   std::ptrdiff_t displacement, int target_count, ompi_datatype_t* target_type,
                   ompi_op_t* op, ompi_win_t* win, Handle... request) {
  return issue({Action::fetch,
                {source, count, type},
                {result, result_count, result_type},
                rank,
                displacement,
                {nullptr, target_count, target_type},
                {},
                win,
                request_among(request...)},
               op);
}

int fetch_and_op(const void* source, void* result, ompi_datatype_t* type, int rank,
                 std::ptrdiff_t displacement, ompi_op_t* op, ompi_win_t* win) {
  return issue({Action::fetch,
                {source, 1, type},
                {result, 1, type},
                rank,
                displacement,
                {nullptr, 1, type},
                {},
                win,
                nullptr},
               op);
}

int compare_and_swap(const void* desired, const void* expected, void* result, ompi_datatype_t* type,
                     int rank, std::ptrdiff_t displacement, ompi_win_t* win) {
  const std::size_t size = type->super.size;
  if (!is_plain(*type) || Reduction{Op::compare_swap, element_of(*type)}.element_size() != size)
    return MPI_ERR_TYPE;
  std::array<std::byte, 2 * largest_element> source;
  copy_bytes(source.data(), desired, size);
  copy_bytes(&source[size], expected, size);
  return issue({Action::fetch,
                {source.data(), 2, type},
                {result, 1, type},
                rank,
                displacement,
                {nullptr, 1, type},
                Op::compare_swap,
                win,
                nullptr});
}

}  // namespace

void set_operation_calls(ompi_osc_base_module_t& calls) {
  calls.osc_put = put;
  calls.osc_rput = put;
  calls.osc_get = get;
  calls.osc_rget = get;
  calls.osc_accumulate = accumulate;
  calls.osc_raccumulate = accumulate;
  calls.osc_get_accumulate = get_accumulate;
  calls.osc_rget_accumulate = get_accumulate;
  calls.osc_fetch_and_op = fetch_and_op;
  calls.osc_compare_and_swap = compare_and_swap;
}

}  // namespace godwit::rma
