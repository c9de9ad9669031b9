// The transport that leaves matching and moving to one of Open MPI's MTLs.
#include <algorithm>
#include <memory>

#include "request_layer.hpp"
#include "transports.hpp"

namespace godwit::pml {
namespace {

/// How an MTL is told where a buffer's bytes lie.
class Convertor {
 public:
  Convertor() { OBJ_CONSTRUCT(&convertor_, opal_convertor_t); }
  Convertor(const Convertor&) = delete;
  Convertor& operator=(const Convertor&) = delete;
  ~Convertor() { OBJ_DESTRUCT(&convertor_); }

  opal_convertor_t* for_send(const Call& call) {
    opal_convertor_cleanup(&convertor_);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &call.type->super,
                                             call.count, call.buffer, 0, &convertor_);
    return &convertor_;
  }
  opal_convertor_t* for_receive(const Call& call) {
    opal_convertor_cleanup(&convertor_);
    opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &call.type->super,
                                             call.count, call.buffer, 0, &convertor_);
    return &convertor_;
  }

 private:
  opal_convertor_t convertor_{};
};

class Mtl {
 public:
  class Op : public Operation {
   public:
    using Operation::Operation;

    /// The MTL's part of the request. A later session may select an MTL that needs a larger one.
    mca_mtl_request_t* for_mtl() {
      const std::size_t bytes = sizeof(mca_mtl_request_t) + ompi_mtl->mtl_request_size;
      if (storage_.size() < bytes) storage_.resize(bytes);
      auto* request = reinterpret_cast<mca_mtl_request_t*>(storage_.data());
      request->ompi_req = this;
      request->completion_callback = [](mca_mtl_request_t* finished) {
        auto& op = *static_cast<Op*>(finished->ompi_req);
        if (op.staged_) op.unstage();
        op.done();
      };
      return request;
    }

    /// Where a matched receive goes. The ofi MTL would drop data that is bound for a buffer with
    /// gaps, since it never unpacks after such a receive, so that buffer is filled from a copy.
    opal_convertor_t* for_matched_receive() {
      opal_convertor_t* direct = convertor.for_receive(call);
      if (opal_convertor_need_buffers(direct) == 0) return direct;
      Call dense = call;
      dense.count = call.bytes();
      staged_ = std::make_unique_for_overwrite<std::byte[]>(dense.count);
      dense.buffer = staged_.get();
      dense.type = MPI_BYTE;
      return convertor.for_receive(dense);
    }

    Convertor convertor;
    bool cancellable = false;

   private:
    void unstage() {
      iovec bytes{staged_.get(), std::min(req_status._ucount, call.bytes())};
      std::uint32_t pieces = 1;
      std::size_t length = bytes.iov_len;
      if (length != 0) opal_convertor_unpack(convertor.for_receive(call), &bytes, &pieces, &length);
      staged_.reset();
    }

    std::vector<std::byte> storage_;
    std::unique_ptr<std::byte[]> staged_;
  };

  static bool send_at_once(const Call& /*call*/) { return false; }
  static Shortcut receive_directly(const Call& /*call*/, ompi_status_public_t& /*status*/) {
    return {};
  }

  static Shortcut send_directly(const Call& call, SendMode mode) {
    count_message();
    Convertor convertor;
    return ompi_mtl->mtl_send(ompi_mtl, call.comm, call.rank, call.tag, convertor.for_send(call),
                              mode);
  }

  static int start_send(Op& op) {
    count_message();
    const Call& call = op.call;
    return ompi_mtl->mtl_isend(ompi_mtl, call.comm, call.rank, call.tag,
                               op.convertor.for_send(call), op.mode, false, op.for_mtl());
  }

  static int start_receive(Op& op) {
    const Call& call = op.call;
    op.cancellable = true;
    return ompi_mtl->mtl_irecv(ompi_mtl, call.comm, call.rank, call.tag,
                               op.convertor.for_receive(call), op.for_mtl());
  }

  static int start_matched_receive(Op& op, ompi_message_t** message) {
    op.cancellable = false;
    return ompi_mtl->mtl_imrecv(ompi_mtl, op.for_matched_receive(), message, op.for_mtl());
  }

  static int cancel_receive(Op& op) {
    return op.cancellable ? ompi_mtl->mtl_cancel(ompi_mtl, op.for_mtl(), 1) : MPI_SUCCESS;
  }

  static void wait(Op& op) { ompi_request_wait_completion(&op); }

  static int probe(const Call& call, int& found, ompi_message_t** message,
                   ompi_status_public_t& status) {
    if (message == nullptr) {
      return ompi_mtl->mtl_iprobe(ompi_mtl, call.comm, call.rank, call.tag, &found, &status);
    }
    return ompi_mtl->mtl_improbe(ompi_mtl, call.comm, call.rank, call.tag, &found, message,
                                 &status);
  }

 private:
  static void count_message() {
    counters.messages.add();
    counters.mtl.add();
  }
};

int add_comm(ompi_communicator_t* comm) {
  if (comm->c_index > mca_pml.pml_max_contextid) return OMPI_ERR_OUT_OF_RESOURCE;
  comm->c_pml_comm = nullptr;
  return ompi_mtl->mtl_add_comm(ompi_mtl, comm);
}

}  // namespace

Lifecycle serve_by_mtl(mca_pml_base_module_t& module) {
  static Mtl transport;
  RequestLayer<Mtl>::serve(transport, module);
  module.pml_add_comm = add_comm;
  module.pml_del_comm = [](ompi_communicator_t* comm) {
    return ompi_mtl->mtl_del_comm(ompi_mtl, comm);
  };
  module.pml_del_procs = [](ompi_proc_t** processes, std::size_t count) {
    return ompi_mtl->mtl_del_procs(ompi_mtl, count, processes);
  };
  module.pml_max_contextid = ompi_mtl->mtl_max_contextid;
  module.pml_max_tag = ompi_mtl->mtl_max_tag;
  if ((ompi_mtl->mtl_flags & MCA_MTL_BASE_FLAG_REQUIRE_WORLD) != 0) {
    module.pml_flags |= MCA_PML_BASE_FLAG_REQUIRE_WORLD;
  }
  if ((ompi_mtl->mtl_flags & MCA_MTL_BASE_FLAG_SUPPORTS_EXT_CID) != 0) {
    module.pml_flags |= MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID;
  }
  return {.add_procs =
              [](std::span<ompi_proc_t*> processes) {
                return ompi_mtl->mtl_add_procs(ompi_mtl, processes.size(), processes.data());
              },
          .finalize = [] { return ompi_mtl->mtl_finalize(ompi_mtl); }};
}

}  // namespace godwit::pml
