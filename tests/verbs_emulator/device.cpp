// Devices, their addresses, protection domains and memory regions.
#include <endian.h>
#include <ifaddrs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "events.hpp"
#include "objects.hpp"

// The header wraps these functions in macros of the same name.
#undef ibv_query_port
#undef ibv_reg_mr

namespace emulator {
namespace {

constexpr std::uint64_t kGuidBase = 0x0002'c903'0000'0000;
constexpr std::uint64_t kLinkLocalPrefix = 0xfe80'0000'0000'0000;
constexpr int kMaxRegions = 1 << 18;

// Providers' helpers, such as mlx5dv_is_supported, read what follows an ibv_device.
struct PaddedDevice : ibv_device {
  char zeros[256];
};
PaddedDevice devices[kMaxDevices];

ibv_device* device_at(int index) {
  ibv_device& device = devices[index];
  if (device.name[0] == '\0') {
    device.node_type = IBV_NODE_CA;
    device.transport_type = IBV_TRANSPORT_IB;
    std::snprintf(device.name, sizeof device.name, "emu%d", index);
    std::snprintf(device.dev_name, sizeof device.dev_name, "uverbs%d", index);
    std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "/sys/class/infiniband/emu%d",
                  index);
  }
  return &device;
}

int index_of(ibv_device* device) {
  return static_cast<int>(static_cast<PaddedDevice*>(device) - devices);
}

// Loopback addresses come last, so that the first is one that other nodes can use.
void find_addresses(Adapter& adapter) {
  std::size_t count = 0;
  ifaddrs* list = nullptr;
  getifaddrs(&list);
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    const in_addr_t address = reinterpret_cast<sockaddr_in*>(entry->ifa_addr)->sin_addr.s_addr;
    if (address != htonl(INADDR_LOOPBACK) && count + 1 < std::size(adapter.addresses)) {
      adapter.addresses[count++] = address;
    }
  }
  freeifaddrs(list);
  adapter.addresses[count] = htonl(INADDR_LOOPBACK);
}

Adapter& adapter_at(int index) {
  Adapter wanted{.index = index, .roce = settings().roce != 0, .down = settings().port_down != 0};
  gethostname(wanted.host, sizeof wanted.host - 1);
  Adapter* known = fabric().adapters.find_if([&](const Adapter& adapter) {
    return adapter.index == index && adapter.roce == wanted.roce && adapter.down == wanted.down &&
           std::strcmp(adapter.host, wanted.host) == 0;
  });
  if (known != nullptr) return *known;
  const std::uint16_t number = ++fabric().adapter_count;
  find_addresses(wanted);
  wanted.lid = wanted.roce ? 0 : number;
  wanted.gids[0].global = {htobe64(kLinkLocalPrefix), htobe64(kGuidBase + number)};
  if (wanted.roce) {
    wanted.gids[1].global.interface_id = htobe64(0xffff'0000'0000U | ntohl(wanted.addresses[0]));
  }
  return fabric().adapters.add(wanted);
}

Adapter& adapter_of(ibv_context* context) { return fabric().adapters[own(context).adapter]; }
int gid_count(const Adapter& adapter) { return adapter.roce ? 2 : 1; }

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr, std::size_t size) {
  const Locked locked;
  if (port != kPort) return refuse(EINVAL, "the device has only port 1");
  const Adapter& adapter = adapter_of(context);
  const ibv_port_attr facts{
      .state = adapter.down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
      .max_mtu = IBV_MTU_4096,
      .active_mtu = IBV_MTU_4096,
      .gid_tbl_len = gid_count(adapter),
      .max_msg_sz = static_cast<std::uint32_t>(settings().max_message),
      .pkey_tbl_len = 1,
      .lid = adapter.lid,
      .active_width = 2,   // Four lanes
      .active_speed = 32,  // of 25 Gb/s.
      .phys_state = static_cast<std::uint8_t>(adapter.down ? 3 : 5),
      .link_layer = static_cast<std::uint8_t>(adapter.roce ? IBV_LINK_LAYER_ETHERNET
                                                           : IBV_LINK_LAYER_INFINIBAND)};
  std::memcpy(attr, &facts, std::min(size, sizeof facts));
  return 0;
}

// Pinning would touch every page. This checks that all are mapped, and the access to two of them.
bool can_pin(void* start, std::size_t length, bool for_writing) {
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  const auto first = reinterpret_cast<std::uintptr_t>(start) & ~(page - 1);
  const auto last = (reinterpret_cast<std::uintptr_t>(start) + length - 1) & ~(page - 1);
  const auto allows = [&](std::uintptr_t address) {
    return madvise(reinterpret_cast<void*>(address), page,
                   for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
  };
  return last >= first &&
         msync(reinterpret_cast<void*>(first), last - first + page, MS_ASYNC) == 0 &&
         allows(first) && allows(last);
}

}  // namespace

ibv_context* open_device(int index) {
  if (settings().fail_open_device.strikes()) return refuse_object(ENOMEM, "injected");
  Channel& async = open_channel();
  async.adapter = adapter_at(index).self;
  auto* context = new Context{{}, async.adapter, async.self};
  context->sz = sizeof(verbs_context);
  context->query_port = query_port;
  context->context = {.device = device_at(index),
                      .cmd_fd = -1,
                      .async_fd = async.fd,
                      .num_comp_vectors = 1,
                      .abi_compat = __VERBS_ABI_IS_EXTENDED};
  add_queue_operations(*context);
  add_queue_pair_operations(*context);
  return &context->context;
}

ibv_pd* allocate_pd(ibv_context* context) {
  if (settings().fail_alloc_pd.strikes()) return refuse_object(ENOMEM, "injected");
  return new Pd{{context, fabric().pds.add({}, this_process()).self}};
}

bool is_valid_route(const ibv_ah_attr& route, const Adapter& from) {
  if (route.port_num != kPort || route.sl > 15) return false;
  return route.is_global ? route.grh.sgid_index < gid_count(from) : !from.roce;
}

bool leads_to(const ibv_ah_attr& route, const Adapter& to) {
  if (to.down || (!to.roce && route.dlid != to.lid)) return false;
  return !route.is_global || std::any_of(to.gids, to.gids + gid_count(to), [&](const ibv_gid& gid) {
    return std::memcmp(&gid, &route.grh.dgid, sizeof gid) == 0;
  });
}

}  // namespace emulator

using namespace emulator;

ibv_device** ibv_get_device_list(int* num_devices) {
  const Locked locked;
  const int count = static_cast<int>(settings().devices);
  auto** list = new ibv_device* [count + 1] {};
  for (int index = 0; index < count; ++index) list[index] = device_at(index);
  if (num_devices != nullptr) *num_devices = count;
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }
int ibv_get_device_index(ibv_device* device) { return index_of(device); }
int ibv_fork_init() { return 0; }
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

__be64 ibv_get_device_guid(ibv_device* device) {
  const Locked locked;
  return adapter_at(index_of(device)).gids[0].global.interface_id;
}

ibv_context* ibv_open_device(ibv_device* device) {
  const Locked locked;
  return open_device(index_of(device));
}

int ibv_close_device(ibv_context* context) {
  const Locked locked;
  close_channel(own(context).async);
  delete &own(context);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attr) {
  const Locked locked;
  const Settings& chosen = settings();
  *attr = {.fw_ver = "1.0", .max_mr_size = UINT64_MAX, .page_size_cap = ~std::uint64_t{0xfff}};
  attr->node_guid = attr->sys_image_guid = adapter_of(context).gids[0].global.interface_id;
  attr->device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | (chosen.xrc ? IBV_DEVICE_XRC : 0);
  attr->max_qp = static_cast<int>(chosen.max_qp);
  attr->max_qp_wr = static_cast<int>(chosen.max_qp_wr);
  attr->max_srq_wr = static_cast<int>(chosen.max_srq_wr);
  attr->max_sge = attr->max_sge_rd = attr->max_srq_sge = static_cast<int>(chosen.max_sge);
  attr->max_cqe = static_cast<int>(chosen.max_cqe);
  attr->max_cq = attr->max_pd = attr->max_srq = 1 << 12;
  attr->max_mr = attr->max_ah = kMaxRegions;
  attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = kMaxReadsAndAtomics;
  attr->max_res_rd_atom = attr->max_qp * kMaxReadsAndAtomics;
  attr->atomic_cap = chosen.atomics_mix ? IBV_ATOMIC_GLOB : IBV_ATOMIC_HCA;
  if (!chosen.atomics) attr->atomic_cap = IBV_ATOMIC_NONE;
  attr->max_pkeys = attr->phys_port_cnt = 1;
  return 0;
}

int ibv_query_port(ibv_context* context, std::uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  return query_port(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr),
                    offsetof(ibv_port_attr, flags));
}

int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port_num, std::uint32_t gid_index,
                      ibv_gid_entry* entry, std::uint32_t flags, std::size_t entry_size) {
  const Locked locked;
  const Adapter& adapter = adapter_of(context);
  if (port_num != kPort || gid_index >= static_cast<unsigned>(gid_count(adapter)) || flags != 0 ||
      entry_size < sizeof *entry) {
    return errno = EINVAL;
  }
  *entry = {adapter.gids[gid_index], gid_index, port_num,
            adapter.roce ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB};
  return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t max_entries,
                             std::uint32_t flags, std::size_t entry_size) {
  ibv_gid_entry entry{};
  std::uint32_t count = 0;
  for (; _ibv_query_gid_ex(context, kPort, count, &entry, flags, entry_size) == 0; ++count) {
    if (count == max_entries) return -EINVAL;
    entries[count] = entry;
  }
  return count;
}

int ibv_query_gid(ibv_context* context, std::uint8_t port_num, int index, ibv_gid* gid) {
  ibv_gid_entry entry{};
  if (ibv_query_gid_ex(context, port_num, index, &entry, 0) != 0) return -1;
  *gid = entry.gid;
  return 0;
}

int ibv_query_pkey(ibv_context* /*context*/, std::uint8_t port_num, int index, __be16* pkey) {
  if (port_num != kPort || index != 0) return errno = EINVAL, -1;
  *pkey = 0xffff;
  return 0;
}

int ibv_get_pkey_index(ibv_context* /*context*/, std::uint8_t port_num, __be16 pkey) {
  return port_num == kPort && pkey == 0xffff ? 0 : -1;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Locked locked;
  return allocate_pd(context);
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const Locked locked;
  if (own(pd).users > 0) return refuse(EBUSY, "the protection domain is still in use");
  fabric().pds.remove(fabric().pds[pd->handle]);
  delete &own(pd);
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova,
                         unsigned access) {
  const bool writable = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
  const bool pinned = length > 0 && can_pin(addr, length, writable);
  const Locked locked;
  auto& held = local().counters.resources;
  if (settings().fail_reg_mr.strikes()) return refuse_object(ENOMEM, "injected");
  if (!writable && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0) {
    return refuse_object(EINVAL, "remote write or atomic access needs local write access");
  }
  if ((access & IBV_ACCESS_ON_DEMAND) != 0) return refuse_object(EOPNOTSUPP, "no on-demand paging");
  if (!pinned) return refuse_object(length == 0 ? EINVAL : EFAULT, "the memory cannot be pinned");
  if (held.regions >= kMaxRegions || length > settings().max_registered ||
      held.registered_bytes > settings().max_registered - length) {
    return refuse_object(ENOMEM, "the limit of registered memory is reached");
  }
  const Handle key =
      fabric()
          .regions
          .add({{}, pd->handle, reinterpret_cast<std::uintptr_t>(addr), iova, length, access},
               this_process())
          .self;
  ++own(pd).users;
  ++held.regions;
  held.registered_bytes += length;
  ++local().counters.traffic.registrations;
  return new ibv_mr{pd->context, pd, addr, length, key, key, key | kRemoteKeyBit};
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<std::uintptr_t>(addr), access);
}

int ibv_dereg_mr(ibv_mr* mr) {
  const Locked locked;
  fabric().regions.remove(fabric().regions[mr->handle]);
  --own(mr->pd).users;
  --local().counters.resources.regions;
  local().counters.resources.registered_bytes -= mr->length;
  delete mr;
  return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  const Locked locked;
  if (settings().fail_create_ah.strikes()) return refuse_object(ENOMEM, "injected");
  if (!is_valid_route(*attr, adapter_of(pd->context))) {
    return refuse_object(EINVAL, "the address has a bad port, level or GID index, or lacks a GRH");
  }
  ++own(pd).users;
  return new Ah{{pd->context, pd}, *attr};
}

int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port_num, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* ah_attr) {
  *ah_attr = {.dlid = wc->slid, .sl = wc->sl, .port_num = port_num};
  if ((wc->wc_flags & IBV_WC_GRH) == 0) return 0;
  const Locked locked;
  const bool second = std::memcmp(&grh->dgid, &adapter_of(context).gids[1], sizeof(ibv_gid)) == 0;
  ah_attr->is_global = 1;
  ah_attr->grh = {.dgid = grh->sgid, .sgid_index = second, .hop_limit = 0xff};
  return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, std::uint8_t port_num) {
  ibv_ah_attr attr{};
  ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr);
  return ibv_create_ah(pd, &attr);
}

int ibv_destroy_ah(ibv_ah* ah) {
  const Locked locked;
  --own(ah->pd).users;
  delete &own(ah);
  return 0;
}
