// The pml's entry points: requests, send modes and persistence, over a transport that matches.
#pragma once

#include <concepts>
#include <optional>

#include "godwit/core/pool.hpp"
#include "godwit/mca/component.hpp"
#include "godwit/mca/progress.hpp"
#include "operation.hpp"

namespace godwit::pml {

/// An MPI error class if a call is over, and nothing if it needs a request after all.
using Shortcut = std::optional<int>;

template <class T>
concept MatchingTransport =
    std::derived_from<typename T::Op, Operation> &&
    requires(T transport, typename T::Op& op, const Call& call, SendMode mode,
             ompi_status_public_t& status, ompi_message_t** message, int& found) {
      // A standard send that does not wait, and the two blocking calls, each without a request.
      { transport.send_at_once(call) } -> std::same_as<bool>;
      { transport.send_directly(call, mode) } -> std::same_as<Shortcut>;
      { transport.receive_directly(call, status) } -> std::same_as<Shortcut>;
      // Unless these fail, `op.done()` follows: inside the call, later, or on another thread.
      { transport.start_send(op) } -> std::same_as<int>;
      { transport.start_receive(op) } -> std::same_as<int>;
      { transport.start_matched_receive(op, message) } -> std::same_as<int>;
      { transport.cancel_receive(op) } -> std::same_as<int>;
      transport.wait(op);
      // Looks once. With a `message` it also claims what it finds.
      { transport.probe(call, found, message, status) } -> std::same_as<int>;
    };

/// The entries that a small message takes are flattened, and what it does not need is kept apart.
template <MatchingTransport Transport>
class RequestLayer {
 public:
  /// Fills the entries that move messages. `transport` must outlive every request.
  static void serve(Transport& transport, mca_pml_base_module_t& module) {
    transport_ = &transport;
    module.pml_send = send;
    module.pml_isend = isend;
    module.pml_isend_init = isend_init;
    module.pml_recv = recv;
    module.pml_irecv = irecv;
    module.pml_irecv_init = irecv_init;
    module.pml_mrecv = mrecv;
    module.pml_imrecv = imrecv;
    module.pml_start = start;
    module.pml_iprobe = iprobe;
    module.pml_probe = probe;
    module.pml_improbe = improbe;
    module.pml_mprobe = mprobe;
  }

  [[nodiscard]] static std::size_t requests_in_use() { return pool_.in_use(); }

 private:
  using Type = ompi_datatype_t;
  using Comm = ompi_communicator_t;
  using MpiStatus = ompi_status_public_t;

  struct Op : Transport::Op {
    Op() : Transport::Op{recycle} {
      this->req_start = start;
      this->req_cancel = cancel;
    }
  };

  static bool can_be_freed(const Comm* comm) { return comm != &ompi_mpi_comm_world.comm; }

  static Op& open(const Call& call, bool persistent) {
    Op& op = pool_.take();
    op.open(persistent);
    op.call = call;
    op.req_mpi_object.comm = call.comm;
    if (can_be_freed(call.comm)) OBJ_RETAIN(call.comm);
    if (ompi_datatype_is_predefined(call.type) == 0) OBJ_RETAIN(call.type);
    return op;
  }

  static Op& open_send(const Call& call, SendMode mode, bool persistent) {
    Op& op = open(call, persistent);
    op.receives = false;
    op.mode = mode;
    op.awaited = false;
    return op;
  }

  static Op& open_receive(const Call& call, bool persistent) {
    Op& op = open(call, persistent);
    op.receives = true;
    return op;
  }

  static void recycle(Request& request) {
    auto& op = static_cast<Op&>(request);
    if (ompi_datatype_is_predefined(op.call.type) == 0) OBJ_RELEASE(op.call.type);
    if (can_be_freed(op.call.comm)) OBJ_RELEASE(op.call.comm);
    pool_.give(op);
  }

  static void let_go(Op& op) {
    ompi_request_t* handle = &op;
    ompi_request_free(&handle);
  }

  /// Runs one round. If the transport refuses it, the request completes with that error.
  template <class Start>
  static int launch(Op& op, Start start_it) {
    op.begin();
    const int result = mca::guarded(start_it);
    if (result != MPI_SUCCESS) [[unlikely]] {
      op.req_status.MPI_ERROR = result;
      op.done();
    }
    return result;
  }

  /// Launches a request that is not persistent, and gives it to the caller unless that fails.
  template <class Start>
  static int hand_out(Op& op, ompi_request_t** request, Start start_it) {
    const int result = launch(op, start_it);
    if (result == MPI_SUCCESS) [[likely]] {
      *request = &op;
    } else {
      let_go(op);
    }
    return result;
  }

  static int begin_send(Op& op, ompi_request_t** request) {
    return hand_out(op, request, [&] { return transport_->start_send(op); });
  }

  static int begin_receive(const Call& call, ompi_request_t** request) {
    Op& op = open_receive(call, false);
    return hand_out(op, request, [&] { return transport_->start_receive(op); });
  }

  static void report(const MpiStatus& outcome, MpiStatus* status) {
    if (status != MPI_STATUS_IGNORE) OMPI_COPY_STATUS(status, outcome, false);
  }

  static int wait_and_free(ompi_request_t* request, MpiStatus* status) {
    auto& op = static_cast<Op&>(*request);
    transport_->wait(op);
    report(op.req_status, status);
    const int result = op.req_status.MPI_ERROR;
    let_go(op);
    return result;
  }

  static void* take_attached_space(std::size_t bytes) {
    // A failure runs the progress loop, which may bring news that an earlier message has left.
    for (int tries = 0; tries < 3; ++tries) {
      if (void* space = mca_pml_base_bsend_request_alloc_buf(bytes)) return space;
    }
    return nullptr;
  }

  /// The request is complete on return. It lives on, with its space, until the transport is done.
  [[gnu::noinline]] static int send_buffered(const Call& call, ompi_request_t** request) {
    const std::size_t bytes = call.bytes();
    // Taken even if it will not be used, so that a short buffer fails always and not by chance.
    void* space = bytes == 0 ? nullptr : take_attached_space(bytes);
    if (bytes != 0 && space == nullptr) return MPI_ERR_BUFFER;
    if (transport_->send_at_once(call)) {
      if (space != nullptr) mca_pml_base_bsend_request_free(space);
      *request = &ompi_request_empty;
      return MPI_SUCCESS;
    }
    if (bytes != 0) call.pack_to(static_cast<std::byte*>(space));
    Op& op = open_send({space, bytes, &ompi_mpi_byte.dt, call.rank, call.tag, call.comm},
                       MCA_PML_BASE_SEND_STANDARD, false);
    op.attached_space = space;
    const int result = begin_send(op, request);
    if (result == MPI_SUCCESS) op.complete();
    return result;
  }

  /// With a request of its own, so that a persistent one can start again while this is under way.
  [[gnu::noinline]] static int send_buffered_and_forget(const Call& call) {
    ompi_request_t* request = nullptr;
    const int result = send_buffered(call, &request);
    return result == MPI_SUCCESS ? ompi_request_free(&request) : result;
  }

  [[gnu::noinline]] static int send_and_wait(Call call, SendMode mode) {
    if (mode == MCA_PML_BASE_SEND_BUFFERED) return send_buffered_and_forget(call);
    ompi_request_t* request = nullptr;
    Op& op = open_send(call, mode, false);
    op.awaited = true;
    const int result = begin_send(op, &request);
    return result == MPI_SUCCESS ? wait_and_free(request, MPI_STATUS_IGNORE) : result;
  }

  [[gnu::noinline]] static int send_with_request(Call call, SendMode mode,
                                                 ompi_request_t** request) {
    if (mode == MCA_PML_BASE_SEND_BUFFERED) return send_buffered(call, request);
    return begin_send(open_send(call, mode, false), request);
  }

  [[gnu::noinline]] static int receive_and_wait(Call call, MpiStatus* status) {
    ompi_request_t* request = nullptr;
    const int result = begin_receive(call, &request);
    return result == MPI_SUCCESS ? wait_and_free(request, status) : result;
  }

  static bool is_plain(SendMode mode) {
    return mode != MCA_PML_BASE_SEND_BUFFERED && mode != MCA_PML_BASE_SEND_SYNCHRONOUS;
  }

  [[gnu::flatten]] static int send(const void* buffer, std::size_t count, Type* type, int rank,
                                   int tag, SendMode mode, Comm* comm) {
    return mca::guarded([&] {
      const Call call{const_cast<void*>(buffer), count, type, rank, tag, comm};
      if (mode != MCA_PML_BASE_SEND_BUFFERED) {
        if (const Shortcut result = transport_->send_directly(call, mode)) return *result;
      }
      return send_and_wait(call, mode);
    });
  }

  [[gnu::flatten]] static int isend(const void* buffer, std::size_t count, Type* type, int rank,
                                    int tag, SendMode mode, Comm* comm, ompi_request_t** request) {
    return mca::guarded([&] {
      const Call call{const_cast<void*>(buffer), count, type, rank, tag, comm};
      if (!is_plain(mode) || !transport_->send_at_once(call)) {
        return send_with_request(call, mode, request);
      }
      *request = &ompi_request_empty;
      return MPI_SUCCESS;
    });
  }

  static int isend_init(const void* buffer, std::size_t count, Type* type, int rank, int tag,
                        SendMode mode, Comm* comm, ompi_request_t** request) {
    return mca::guarded([&] {
      *request = &open_send({const_cast<void*>(buffer), count, type, rank, tag, comm}, mode, true);
      return MPI_SUCCESS;
    });
  }

  [[gnu::flatten]] static int irecv(void* buffer, std::size_t count, Type* type, int rank, int tag,
                                    Comm* comm, ompi_request_t** request) {
    return mca::guarded(
        [&] { return begin_receive({buffer, count, type, rank, tag, comm}, request); });
  }

  [[gnu::flatten]] static int recv(void* buffer, std::size_t count, Type* type, int rank, int tag,
                                   Comm* comm, MpiStatus* status) {
    return mca::guarded([&] {
      const Call call{buffer, count, type, rank, tag, comm};
      MpiStatus outcome{};
      if (const Shortcut result = transport_->receive_directly(call, outcome)) {
        report(outcome, status);
        return *result;
      }
      return receive_and_wait(call, status);
    });
  }

  static int irecv_init(void* buffer, std::size_t count, Type* type, int rank, int tag, Comm* comm,
                        ompi_request_t** request) {
    return mca::guarded([&] {
      *request = &open_receive({buffer, count, type, rank, tag, comm}, true);
      return MPI_SUCCESS;
    });
  }

  static int imrecv(void* buffer, std::size_t count, Type* type, ompi_message_t** message,
                    ompi_request_t** request) {
    return mca::guarded([&] {
      Comm* comm = (*message)->comm;
      Op& op = open_receive({buffer, count, type, (*message)->peer, MPI_ANY_TAG, comm}, false);
      OBJ_RELEASE(comm);  // The request has taken over from the message.
      return hand_out(op, request, [&] { return transport_->start_matched_receive(op, message); });
    });
  }

  static int mrecv(void* buffer, std::size_t count, Type* type, ompi_message_t** message,
                   MpiStatus* status) {
    ompi_request_t* request = nullptr;
    const int result = imrecv(buffer, count, type, message, &request);
    return result == MPI_SUCCESS ? wait_and_free(request, status) : result;
  }

  static int start_persistent(Op& op) {
    if (op.receives) return transport_->start_receive(op);
    if (op.mode == MCA_PML_BASE_SEND_BUFFERED) {
      const int result = send_buffered_and_forget(op.call);
      if (result != MPI_SUCCESS) return result;
    } else if (!is_plain(op.mode) || !transport_->send_at_once(op.call)) {
      return transport_->start_send(op);
    }
    op.done();
    return MPI_SUCCESS;
  }

  [[gnu::flatten]] static int start(std::size_t count, ompi_request_t** requests) {
    int first_error = MPI_SUCCESS;
    for (ompi_request_t* request : std::span{requests, count}) {
      if (request == nullptr || request->req_type != OMPI_REQUEST_PML) continue;
      auto& op = static_cast<Op&>(*request);
      const int result = launch(op, [&] { return start_persistent(op); });
      if (first_error == MPI_SUCCESS) first_error = result;
    }
    return first_error;
  }

  /// MPI lets a send complete instead of being cancelled, and here it always does.
  static int cancel(ompi_request_t* request, int /*complete*/) {
    auto& op = static_cast<Op&>(*request);
    if (!op.receives || REQUEST_COMPLETE(&op)) return MPI_SUCCESS;
    return mca::guarded([&] { return transport_->cancel_receive(op); });
  }

  static int look(const Call& call, int& found, ompi_message_t** message, MpiStatus* status) {
    MpiStatus outcome{};
    const int result =
        mca::guarded([&] { return transport_->probe(call, found, message, outcome); });
    if (result != MPI_SUCCESS || found == 0) return result;
    outcome._cancelled = 0;  // The ofi MTL copies an uninitialised one.
    report(outcome, status);
    if (message != nullptr) OBJ_RETAIN(call.comm);
    return MPI_SUCCESS;
  }

  static int improbe(int rank, int tag, Comm* comm, int* found, ompi_message_t** message,
                     MpiStatus* status) {
    const Call call{nullptr, 0, nullptr, rank, tag, comm};
    const int result = look(call, *found, message, status);
    if (result != MPI_SUCCESS || *found != 0) return result;
    mca::progress();
    return look(call, *found, message, status);
  }

  static int mprobe(int rank, int tag, Comm* comm, ompi_message_t** message, MpiStatus* status) {
    for (mca::Waiter waiter;; waiter.idle()) {
      int found = 0;
      const int result = look({nullptr, 0, nullptr, rank, tag, comm}, found, message, status);
      if (result != MPI_SUCCESS || found != 0) return result;
    }
  }

  static int iprobe(int rank, int tag, Comm* comm, int* found, MpiStatus* status) {
    return improbe(rank, tag, comm, found, nullptr, status);
  }

  static int probe(int rank, int tag, Comm* comm, MpiStatus* status) {
    return mprobe(rank, tag, comm, nullptr, status);
  }

  static inline Transport* transport_ = nullptr;
  // Never destroyed: a request's destructor calls into Open MPI, which is gone by then.
  static inline SharedPool<Op>& pool_ = *new SharedPool<Op>;
};

}  // namespace godwit::pml
