#include "module.hpp"

#include <algorithm>
#include <utility>

#include "capabilities.hpp"
#include "godwit/mca/message.hpp"
#include "transport.hpp"

namespace godwit::openib {
namespace {

using Module = mca_btl_base_module_t;
using Endpoint = mca_btl_base_endpoint_t;
using Descriptor = mca_btl_base_descriptor_t;
using Completion = mca_btl_base_rdma_completion_fn_t;

Module the_module;
// Not a smart pointer: a program that exits without MPI_Finalize must not tear it down.
Transport* transport = nullptr;

Peer& peer_of(Endpoint* endpoint) { return *reinterpret_cast<Peer*>(endpoint); }

[[noreturn, gnu::cold]] void give_up(const std::exception& error) {
  mca::fatal(text("btl openib cannot go on: ", error.what()));
}

/// Open MPI answers a BTL's lack of memory by trying again for ever, so that ends the job here.
template <class Body>
[[gnu::always_inline]] inline auto or_give_up(const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    give_up(error);
  }
}

int add_procs(Module* /*module*/, std::size_t count, opal_proc_t** processes, Endpoint** endpoints,
              opal_bitmap_t* reachable) {
  return or_give_up([&] {
    for (std::size_t index = 0; index < count; ++index) {
      const ProcessId id = mca::id_of(*processes[index]);
      endpoints[index] = nullptr;
      if (!transport->can_reach(id)) continue;
      endpoints[index] = reinterpret_cast<Endpoint*>(&transport->engine().add_peer(id));
      if (reachable != nullptr) opal_bitmap_set_bit(reachable, static_cast<int>(index));
    }
    return OPAL_SUCCESS;
  });
}

int del_procs(Module* /*module*/, std::size_t count, opal_proc_t** /*processes*/,
              Endpoint** endpoints) {
  for (Endpoint* endpoint : std::span{endpoints, count}) {
    if (endpoint != nullptr) transport->engine().remove_peer(peer_of(endpoint));
  }
  return OPAL_SUCCESS;
}

int finalize(Module* /*module*/) {
  or_give_up(close_module);
  return OPAL_SUCCESS;
}

// Messages.

Descriptor* allocate(Module* /*module*/, Endpoint* /*endpoint*/, std::uint8_t /*order*/,
                     std::size_t size, std::uint32_t flags) {
  return or_give_up([&] { return transport->engine().allocate(size, flags); });
}

int release(Module* /*module*/, Descriptor* descriptor) {
  transport->engine().release(static_cast<Fragment&>(*descriptor));
  return OPAL_SUCCESS;
}

Descriptor* prepare(Module* module, Endpoint* endpoint, opal_convertor_t* convertor,
                    std::uint8_t order, std::size_t reserve, std::size_t* size,
                    std::uint32_t flags) {
  const std::size_t largest = transport->queues().specs().back().size;
  if (reserve > largest) return nullptr;
  *size = std::min(*size, largest - reserve);
  Descriptor* descriptor = allocate(module, endpoint, order, reserve + *size, flags);
  if (descriptor != nullptr && *size != 0) {
    iovec room{pointer_to(descriptor->des_segments->seg_addr.lval) + reserve, *size};
    std::uint32_t pieces = 1;
    opal_convertor_pack(convertor, &room, &pieces, size);
    descriptor->des_segments->seg_len = reserve + *size;
  }
  return descriptor;
}

int send(Module* /*module*/, Endpoint* endpoint, Descriptor* descriptor, mca_btl_base_tag_t tag) {
  return or_give_up([&] {
    auto& fragment = static_cast<Fragment&>(*descriptor);
    return transport->engine().send(peer_of(endpoint), fragment, tag) ? 1 : OPAL_SUCCESS;
  });
}

/// The way of an immediate send that is too large or too scattered to go inline.
[[gnu::noinline]] int send_copy(Endpoint* endpoint, opal_convertor_t* convertor,
                                std::span<const std::byte> header, std::size_t payload_size,
                                std::uint32_t flags, mca_btl_base_tag_t tag, Descriptor** instead) {
  const std::size_t size = header.size() + payload_size;
  // Success says that the message needs no further call, so one that would wait is handed back.
  if (!or_give_up([&] { return transport->engine().is_clear(peer_of(endpoint), size); })) {
    if (instead != nullptr) *instead = allocate(nullptr, endpoint, MCA_BTL_NO_ORDER, size, flags);
    return OPAL_ERR_RESOURCE_BUSY;
  }
  Descriptor* descriptor = prepare(nullptr, endpoint, convertor, MCA_BTL_NO_ORDER, header.size(),
                                   &payload_size, MCA_BTL_DES_FLAGS_BTL_OWNERSHIP);
  if (descriptor == nullptr) {
    if (instead != nullptr) *instead = nullptr;
    return OPAL_ERR_OUT_OF_RESOURCE;
  }
  std::ranges::copy(header, pointer_to(descriptor->des_segments->seg_addr.lval));
  send(nullptr, endpoint, descriptor, tag);
  return OPAL_SUCCESS;
}

int send_immediately(Module* /*module*/, Endpoint* endpoint, opal_convertor_t* convertor,
                     void* header, std::size_t header_size, std::size_t payload_size,
                     std::uint8_t /*order*/, std::uint32_t flags, mca_btl_base_tag_t tag,
                     Descriptor** instead) {
  const std::span head{static_cast<const std::byte*>(header), header_size};
  // Without a payload the convertor may be uninitialised.
  if (payload_size == 0 || (convertor->flags & CONVERTOR_NO_OP) != 0) [[likely]] {
    void* payload = nullptr;
    if (payload_size != 0) opal_convertor_get_current_pointer(convertor, &payload);
    if (transport->engine().send_inline(peer_of(endpoint), tag, head,
                                        {static_cast<std::byte*>(payload), payload_size})) {
      if (payload_size != 0) convertor->bConverted += payload_size;
      return OPAL_SUCCESS;
    }
  }
  return send_copy(endpoint, convertor, head, payload_size, flags, tag, instead);
}

// RDMA.

Keys* register_memory(Module* /*module*/, Endpoint* /*endpoint*/, void* base, std::size_t size,
                      std::uint32_t access) {
  return or_give_up([&] { return transport->registrations().acquire(base, size, access); });
}

int deregister_memory(Module* /*module*/, Keys* keys) {
  // After the module has closed, the cache has released everything.
  if (transport != nullptr) transport->registrations().release(*keys);
  return OPAL_SUCCESS;
}

/// `aim` fills in the opcode and the remote side.
template <class Aim>
int start(Endpoint* endpoint, Operation::Kind kind, mca::Counter& counter, std::size_t size,
          const Callback& callback, const Aim& aim) {
  const auto fill = [&](Transfer& transfer) {
    transfer.kind = kind;
    transfer.data = {
        .addr = address_of(callback.local_address),
        .length = static_cast<std::uint32_t>(size),
        .lkey = callback.local_handle == nullptr ? 0 : callback.local_handle->local_key};
    transfer.request.send_flags = 0;
    aim(transfer.request);
  };
  return or_give_up([&] {
    return transport->engine().transfer(peer_of(endpoint), counter, callback, fill)
               ? OPAL_SUCCESS
               : OPAL_ERR_OUT_OF_RESOURCE;
  });
}

int put(Module* module, Endpoint* endpoint, void* local, std::uint64_t remote, Keys* local_keys,
        Keys* remote_keys, std::size_t size, int /*flags*/, int /*order*/, Completion done,
        void* context, void* data) {
  // The module's limit, not the QP's: there may be no QP yet.
  const bool fits_inline = size <= module->btl_put_local_registration_threshold;
  if (size > module->btl_put_limit) return OPAL_ERR_NOT_AVAILABLE;
  if (!fits_inline && local_keys == nullptr) return OPAL_ERR_BAD_PARAM;
  return start(endpoint, Operation::Kind::write, counters::puts, size,
               {done, local, local_keys, context, data}, [&](ibv_send_wr& request) {
                 request.opcode = IBV_WR_RDMA_WRITE;
                 request.wr.rdma = {remote, remote_keys->remote_key};
                 if (fits_inline) request.send_flags = IBV_SEND_INLINE;
               });
}

int get(Module* module, Endpoint* endpoint, void* local, std::uint64_t remote, Keys* local_keys,
        Keys* remote_keys, std::size_t size, int /*flags*/, int /*order*/, Completion done,
        void* context, void* data) {
  if (size > module->btl_get_limit) return OPAL_ERR_NOT_AVAILABLE;
  if (size != 0 && local_keys == nullptr) return OPAL_ERR_BAD_PARAM;
  return start(endpoint, Operation::Kind::fetch, counters::gets, size,
               {done, local, local_keys, context, data}, [&](ibv_send_wr& request) {
                 request.opcode = IBV_WR_RDMA_READ;
                 request.wr.rdma = {remote, remote_keys->remote_key};
               });
}

using AtomicFields = decltype(ibv_send_wr{}.wr.atomic);

int start_atomic(Endpoint* endpoint, ibv_wr_opcode opcode, const AtomicFields& fields, int flags,
                 const Callback& callback) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  // The flags ask for 32 bits or floating point, which verbs does not have. osc rdma falls back on
  // this answer alone, and repeats the call for ever on any other.
  if (flags != 0 || fields.remote_addr % word != 0) return OPAL_ERR_NOT_SUPPORTED;
  if (callback.local_handle == nullptr) return OPAL_ERR_BAD_PARAM;
  return start(endpoint, Operation::Kind::fetch, counters::atomics, word, callback,
               [&](ibv_send_wr& request) {
                 request.opcode = opcode;
                 request.wr.atomic = fields;
               });
}

int fetch_and_add(Module* /*module*/, Endpoint* endpoint, void* local, std::uint64_t remote,
                  Keys* local_keys, Keys* remote_keys, mca_btl_base_atomic_op_t operation,
                  std::uint64_t operand, int flags, int /*order*/, Completion done, void* context,
                  void* data) {
  if (operation != MCA_BTL_ATOMIC_ADD) return OPAL_ERR_NOT_SUPPORTED;
  return start_atomic(endpoint, IBV_WR_ATOMIC_FETCH_AND_ADD,
                      {remote, operand, 0, remote_keys->remote_key}, flags,
                      {done, local, local_keys, context, data});
}

int compare_and_swap(Module* /*module*/, Endpoint* endpoint, void* local, std::uint64_t remote,
                     Keys* local_keys, Keys* remote_keys, std::uint64_t compare,
                     std::uint64_t value, int flags, int /*order*/, Completion done, void* context,
                     void* data) {
  return start_atomic(endpoint, IBV_WR_ATOMIC_CMP_AND_SWP,
                      {remote, compare, value, remote_keys->remote_key}, flags,
                      {done, local, local_keys, context, data});
}

int flush(Module* /*module*/, Endpoint* /*endpoint*/) {
  or_give_up([] { transport->engine().flush(); });
  return OPAL_SUCCESS;
}

}  // namespace

mca_btl_base_module_t& open_module(Port port, mca_btl_base_component_t& component) {
  auto opened = std::make_unique<Transport>(std::move(port), the_module);
  the_module = {.btl_component = &component,
                .btl_add_procs = add_procs,
                .btl_del_procs = del_procs,
                .btl_finalize = finalize,
                .btl_alloc = allocate,
                .btl_free = release,
                .btl_prepare_src = prepare,
                .btl_send = send,
                .btl_sendi = send_immediately,
                .btl_put = put,
                .btl_get = get,
                .btl_dump = mca_btl_base_dump,
                .btl_atomic_fop = fetch_and_add,
                .btl_atomic_cswap = compare_and_swap,
                .btl_register_mem = register_memory,
                .btl_deregister_mem = deregister_memory,
                .btl_flush = flush};
  advertise(opened->queues(), the_module);
  opened->publish();
  transport = opened.release();
  return the_module;
}

void close_module() {
  if (transport == nullptr) return;
  // MPI_Finalize has just met all peers at a barrier. The end of a session has not.
  const bool met =
      ompi_mpi_state == OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT && !ompi_async_mpi_finalize;
  if (!met) transport->engine().drain();
  delete std::exchange(transport, nullptr);
}

int progress_module() {
  return or_give_up([] { return transport->engine().progress(); });
}

}  // namespace godwit::openib
