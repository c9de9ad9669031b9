// Open MPI's calls for operations. Each tries two short ways for dense datatypes, then the general
// one.
#include "godwit/core/datatype.hpp"
#include "godwit/core/pool.hpp"
#include "godwit/core/request.hpp"
#include "godwit/mca/component.hpp"
#include "osc_module.hpp"
#include "pacing.hpp"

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

  [[nodiscard]] Buffer as_buffer(bool used) const {
    return {address_of(buffer), layout_of(used ? *type : ompi_mpi_byte.dt, used ? count : 0)};
  }
};

/// The arguments of any operation. A buffer that the operation does not use is not looked at.
struct Call {
  Action action;
  Typed source;
  Typed result;
  Typed target;
  int rank;
  std::ptrdiff_t displacement;
  ompi_win_t* win;
  ompi_request_t** request;
  Op op = Op::replace;
  bool op_is_allowed = true;
};

[[nodiscard, gnu::always_inline]] inline bool is_plain(const ompi_datatype_t& type) {
  return is_dense(type) && type.super.true_lb == 0;
}

/// Sets the operation's size and element.
Status check(const Call& call, Operation& operation) {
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
  const Effect effect{call.action, {call.op, Element::opaque}};
  Operation operation{effect, 0, call.target.as_buffer(true),
                      call.source.as_buffer(effect.source_bytes(1) != 0),
                      call.result.as_buffer(effect.has_result())};
  if (const Status status = check(call, operation); status != Status::ok) return to_mpi(status);
  Window& window = module_of(call.win).window;
  if (call.request == nullptr && operation.contiguous() && operation.target.layout.low == 0 &&
      window.try_recent(call.rank, call.displacement, operation.piece())) {
    return MPI_SUCCESS;
  }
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
  share_the_core();
  return to_mpi(status);
}

/// The operation as a piece, if all its buffers have one dense datatype and count.
[[gnu::always_inline]] inline bool make_piece(const Call& call, Piece& piece) {
  const Typed& target = call.target;
  Effect effect{call.action, {call.op, Element::opaque}};
  const bool result_differs = call.result.type != target.type || call.result.count != target.count;
  const bool source_differs = call.source.type != target.type || call.source.count != target.count;
  if (!is_plain(*target.type) || (effect.has_result() && result_differs) ||
      (!effect.only_reads() && call.op != Op::compare_swap && source_differs)) [[unlikely]] {
    return false;
  }
  if (effect.atomic()) {
    if (!has_element_id(*target.type)) [[unlikely]] {
      return false;
    }
    effect.reduction.element = element_by_id[target.type->id];
    if (effect.reduction.kernel() == nullptr) [[unlikely]] {
      return false;
    }
  }
  piece = {effect, target.type->super.size * static_cast<unsigned>(target.count), 0,
           static_cast<const std::byte*>(call.source.buffer),
           static_cast<std::byte*>(const_cast<void*>(call.result.buffer))};
  return true;
}

[[gnu::always_inline]] inline int done_at_once(const Call& call) {
  if (call.request == nullptr) return MPI_SUCCESS;
  // Open MPI waits for a complete request without any progress.
  *call.request = &ompi_request_empty;
  share_the_core();
  return MPI_SUCCESS;
}

// `describe` turns the arguments of one of Open MPI's calls into a Call. The two ways are separate
// functions with those same arguments, so that the first stays a leaf which jumps to the second.
template <auto describe, class... Arguments>
[[gnu::noinline]] int second_way(Arguments... arguments) {
  const Call call = describe(arguments...);
  if (!call.op_is_allowed) return MPI_ERR_OP;
  Piece piece;
  return mca::guarded([&] {
    const bool done = make_piece(call, piece) &&
                      module_of(call.win).window.try_access(call.rank, call.displacement, piece,
                                                            call.request != nullptr);
    return done ? done_at_once(call) : issue_any(describe(arguments...));
  });
}

template <auto describe, class... Arguments>
[[gnu::hot]] int first_way(Arguments... arguments) {
  const Call call = describe(arguments...);
  if (call.op >= Op::no_op) note_waiting();  // Or compare-and-swap.
  Piece piece;
  if (call.op_is_allowed && make_piece(call, piece) &&
      module_of(call.win).window.try_recent(call.rank, call.displacement, piece)) [[likely]] {
    return done_at_once(call);
  }
  return second_way<describe>(arguments...);
}

[[gnu::always_inline]] inline Call with_op(Call call, const ompi_op_t* op) {
  const std::optional<Op> known = op_of(*op);
  call.op = known.value_or(Op::no_op);
  call.op_is_allowed = known && (call.op != Op::no_op || call.action == Action::fetch);
  return call;
}

// Each serves the call with a request, which is its last argument, and the one without.
// clang-format off
constexpr auto put = [](const void* source, int count, ompi_datatype_t* type, int rank,
                        std::ptrdiff_t displacement, int target_count, ompi_datatype_t* target_type,
                        ompi_win_t* win, ompi_request_t** request = nullptr) {
  return Call{Action::put, {source, count, type}, {}, {nullptr, target_count, target_type},
              rank, displacement, win, request};
};

constexpr auto get = [](void* result, int count, ompi_datatype_t* type, int rank,
                        std::ptrdiff_t displacement, int target_count, ompi_datatype_t* target_type,
                        ompi_win_t* win, ompi_request_t** request = nullptr) {
  return Call{Action::get, {}, {result, count, type}, {nullptr, target_count, target_type},
              rank, displacement, win, request};
};

constexpr auto accumulate = [](const void* source, int count, ompi_datatype_t* type, int rank,
                               std::ptrdiff_t displacement, int target_count,
                               ompi_datatype_t* target_type, ompi_op_t* op, ompi_win_t* win,
                               ompi_request_t** request = nullptr) {
  return with_op({Action::accumulate, {source, count, type}, {},
                  {nullptr, target_count, target_type}, rank, displacement, win, request}, op);
};

constexpr auto get_accumulate = [](const void* source, int count, ompi_datatype_t* type,
                                   void* result, int result_count, ompi_datatype_t* result_type,
                                   int rank, std::ptrdiff_t displacement, int target_count,
                                   ompi_datatype_t* target_type, ompi_op_t* op, ompi_win_t* win,
                                   ompi_request_t** request = nullptr) {
  return with_op({Action::fetch, {source, count, type}, {result, result_count, result_type},
                  {nullptr, target_count, target_type}, rank, displacement, win, request}, op);
};

constexpr auto fetch_and_op = [](const void* source, void* result, ompi_datatype_t* type, int rank,
                                 std::ptrdiff_t displacement, ompi_op_t* op, ompi_win_t* win) {
  return with_op({Action::fetch, {source, 1, type}, {result, 1, type}, {nullptr, 1, type},
                  rank, displacement, win, nullptr}, op);
};

constexpr auto swap_pair = [](const void* pair, void* result, ompi_datatype_t* type, int rank,
                              std::ptrdiff_t displacement, ompi_win_t* win) {
  return Call{Action::fetch, {pair, 2, type}, {result, 1, type}, {nullptr, 1, type},
              rank, displacement, win, nullptr, Op::compare_swap};
};
// clang-format on

[[gnu::hot]] int compare_and_swap(const void* desired, const void* expected, void* result,
                                  ompi_datatype_t* type, int rank, std::ptrdiff_t displacement,
                                  ompi_win_t* win) {
  const std::size_t size = type->super.size;
  if (size > largest_element || !is_plain(*type) ||
      Reduction{Op::compare_swap, element_of(*type)}.element_size() != size) [[unlikely]] {
    return MPI_ERR_TYPE;
  }
  std::array<std::byte, 2 * largest_element> pair;
  copy_bytes(pair.data(), desired, size);
  copy_bytes(&pair[size], expected, size);
  return first_way<swap_pair>(static_cast<const void*>(pair.data()), result, type, rank,
                              displacement, win);
}

}  // namespace

void set_operation_calls(ompi_osc_base_module_t& calls) {
  calls.osc_put = first_way<put>;
  calls.osc_rput = first_way<put>;
  calls.osc_get = first_way<get>;
  calls.osc_rget = first_way<get>;
  calls.osc_accumulate = first_way<accumulate>;
  calls.osc_raccumulate = first_way<accumulate>;
  calls.osc_get_accumulate = first_way<get_accumulate>;
  calls.osc_rget_accumulate = first_way<get_accumulate>;
  calls.osc_fetch_and_op = first_way<fetch_and_op>;
  calls.osc_compare_and_swap = compare_and_swap;
}

}  // namespace godwit::rma
