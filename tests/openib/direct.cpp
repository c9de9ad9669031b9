// Open MPI's internal headers must come before the mpi.h that the harness includes.
#include "godwit/mca/ompi.hpp"

extern "C" {
#include "direct.h"
}

enum { TAG = 0xf0, MARK = 0x5eed };

struct Header {
  int mark, from, to, number;
};

static int pending, received;
static void (*on_message)(int number);

static mca_btl_base_module_t* openib() {
  mca_btl_base_selected_module_t* each;
  OPAL_LIST_FOREACH(each, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
    if (!strcmp(each->btl_component->btl_version.mca_component_name, "openib")) {
      return each->btl_module;
    }
  }
  fail(__FILE__, __LINE__, "btl openib is not running");
}

static mca_btl_base_endpoint_t* endpoint_of(int peer) {
  opal_proc_t* process = &ompi_comm_peer_lookup(comm, peer)->super;
  mca_btl_base_endpoint_t* endpoint = nullptr;
  openib()->btl_add_procs(openib(), 1, &process, &endpoint, nullptr);
  CHECK(endpoint, "rank %d is not reachable", peer);
  return endpoint;
}

size_t inline_limit() { return openib()->btl_put_local_registration_threshold; }

bool atomics_mix_with_cpu() {
  const uint32_t flags = openib()->btl_atomic_flags;
  CHECK_EQ(flags & ~MCA_BTL_ATOMIC_SUPPORTS_GLOB,
           MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP);
  return (flags & MCA_BTL_ATOMIC_SUPPORTS_GLOB) != 0;
}

void make_progress() { opal_progress(); }

void flush_module() { openib()->btl_flush(openib(), nullptr); }

Region region_open() {
  Region region = {.base = static_cast<char*>(allocate(size + 1, SLICE))};
  region.keys = openib()->btl_register_mem(openib(), MCA_BTL_ENDPOINT_ANY, region.base,
                                           (size + 1) * SLICE, MCA_BTL_REG_FLAG_ACCESS_ANY);
  CHECK(region.keys, "the region cannot be registered");
  Remote mine = {.base = reinterpret_cast<uintptr_t>(region.base)};
  memcpy(mine.keys, region.keys, openib()->btl_registration_handle_size);
  MPI_Allgather(&mine, sizeof mine, MPI_BYTE, region.remote, sizeof mine, MPI_BYTE, comm);
  return region;
}

void region_close(Region* region) {
  MPI_Barrier(comm);
  openib()->btl_deregister_mem(openib(), region->keys);
  free(region->base);
}

char* slice_of(const Region* region, int writer) { return region->base + writer * SLICE; }

static void on_transfer(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint,
                        void* /*local*/, mca_btl_base_registration_handle_t* /*keys*/,
                        void* context, void* /*data*/, int status) {
  CHECK(module == openib() && endpoint == context, "a callback has the wrong arguments");
  CHECK_EQ(status, OPAL_SUCCESS);
  pending--;
}

static uint64_t place(const Region* region, int target, size_t offset) {
  return region->remote[target].base + rank * SLICE + offset;
}

static mca_btl_base_registration_handle_t* keys_at(Region* region, int target) {
  return reinterpret_cast<mca_btl_base_registration_handle_t*>(region->remote[target].keys);
}

void start_put(Region* region, int target, size_t offset, void* from, size_t bytes) {
  mca_btl_base_endpoint_t* endpoint = endpoint_of(target);
  const bool needs_keys = bytes > inline_limit();
  pending++;
  CHECK_EQ(openib()->btl_put(openib(), endpoint, from, place(region, target, offset),
                             needs_keys ? region->keys : nullptr, keys_at(region, target), bytes, 0,
                             MCA_BTL_NO_ORDER, on_transfer, endpoint, nullptr),
           OPAL_SUCCESS);
}

void start_get(Region* region, int target, size_t offset, void* to, size_t bytes) {
  mca_btl_base_endpoint_t* endpoint = endpoint_of(target);
  pending++;
  CHECK_EQ(openib()->btl_get(openib(), endpoint, to, place(region, target, offset), region->keys,
                             keys_at(region, target), bytes, 0, MCA_BTL_NO_ORDER, on_transfer,
                             endpoint, nullptr),
           OPAL_SUCCESS);
}

void start_add(Region* region, int target, size_t offset, void* old, uint64_t amount) {
  mca_btl_base_endpoint_t* endpoint = endpoint_of(target);
  pending++;
  CHECK_EQ(openib()->btl_atomic_fop(openib(), endpoint, old, place(region, target, offset),
                                    region->keys, keys_at(region, target), MCA_BTL_ATOMIC_ADD,
                                    amount, 0, MCA_BTL_NO_ORDER, on_transfer, endpoint, nullptr),
           OPAL_SUCCESS);
}

void await_all() {
  while (pending > 0) opal_progress();
}

static void on_arrival(mca_btl_base_module_t* /*module*/,
                       const mca_btl_base_receive_descriptor_t* message) {
  const char* bytes = static_cast<char*>(message->des_segments->seg_addr.pval);
  Header header;
  memcpy(&header, bytes, sizeof header);
  CHECK_EQ(header.mark, MARK);
  CHECK_EQ(header.to, rank);
  CHECK(message->endpoint == endpoint_of(header.from), "rank %d is taken for another", header.from);
  received++;
  if (on_message) on_message(header.number);
  // Last, since the buffer must survive whatever the callback has done.
  CHECK_BYTES(bytes + sizeof header, message->des_segments->seg_len - sizeof header, header.number);
}

void listen_for_messages(void (*after_each)(int number)) {
  received = 0;
  on_message = after_each;
  mca_btl_base_active_message_trigger[TAG].cbfunc = on_arrival;
  MPI_Barrier(comm);
}

void send_message(int target, int number, size_t bytes) {
  const Header header = {MARK, rank, target, number};
  mca_btl_base_endpoint_t* endpoint = endpoint_of(target);
  mca_btl_base_descriptor_t* descriptor = openib()->btl_alloc(
      openib(), endpoint, MCA_BTL_NO_ORDER, bytes, MCA_BTL_DES_FLAGS_BTL_OWNERSHIP);
  CHECK(descriptor, "no buffer of %zu bytes", bytes);
  char* buffer = static_cast<char*>(descriptor->des_segments->seg_addr.pval);
  memcpy(buffer, &header, sizeof header);
  fill_bytes(buffer + sizeof header, bytes - sizeof header, number);
  CHECK(openib()->btl_send(openib(), endpoint, descriptor, TAG) >= 0, "a send was refused");
}

void await_messages(int count) {
  while (received < count) opal_progress();
  CHECK_EQ(received, count);
}

verbs_emulator_counters counted() {
  verbs_emulator_counters counters;
  CHECK(verbs_emulator_read(&counters), "this case needs the verbs emulator");
  return counters;
}
