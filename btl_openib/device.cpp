#include "device.hpp"

#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "failure.hpp"
#include "godwit/core/memory.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/ompi.hpp"
#include "parameters.hpp"

namespace godwit::openib {
namespace {

/// RoCE v2 crosses routers and v1 does not; a link-local address does not either.
int preference(const ibv_gid_entry& entry) {
  const auto address = std::bit_cast<in6_addr>(entry.gid);
  const int scope = IN6_IS_ADDR_V4MAPPED(&address) ? 2 : IN6_IS_ADDR_LINKLOCAL(&address) ? 0 : 1;
  return 2 * scope + (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0);
}

std::uint8_t choose_gid(const Port& port) {
  const int entries = std::clamp(port.state.gid_tbl_len, 1, 256);
  if (const auto given = optional_number(parameters().gid_index, entries - 1)) return *given;
  if (!is_ethernet(port.state)) return 0;
  std::uint8_t best = 0;
  for (int index = 0, highest = -1; index < entries; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(port.context.get(), port.number, index, &entry, 0) == 0 &&
        preference(entry) > highest) {
      highest = preference(entry);
      best = static_cast<std::uint8_t>(index);
    }
  }
  return best;
}

std::uint16_t choose_pkey(const Port& port) {
  constexpr std::uint16_t without_membership = 0x7fff;
  const std::uint64_t wanted = parameters().pkey.value() & without_membership;
  if (wanted == 0) return 0;
  for (std::uint16_t index = 0; index < port.state.pkey_tbl_len; ++index) {
    __be16 key = 0;
    if (ibv_query_pkey(port.context.get(), port.number, index, &key) == 0 &&
        (be16toh(key) & without_membership) == wanted) {
      return index;
    }
  }
  throw BadSetting{text("btl_openib_pkey is ", parameters().pkey.typed(), ", but ", port.name(),
                        " is not in that partition; choose a key of its table, or another port")};
}

std::uint8_t choose_mtu(const Port& port) {
  const auto given = optional_number(parameters().mtu, 4096);
  if (!given) return port.state.active_mtu;
  for (std::uint32_t code = IBV_MTU_256; code <= IBV_MTU_4096; ++code) {
    if (*given == code || *given == 128U << code) {
      return std::min<std::uint8_t>(code, port.state.active_mtu);
    }
  }
  throw BadSetting{text("btl_openib_mtu is ", *given, "; make it 256, 512, 1024, 2048 or 4096")};
}

}  // namespace

Device::Device(Port port)
    : port_{std::move(port)},
      domain_{made(ibv_alloc_pd(context()), "ibv_alloc_pd")},
      gid_index_{choose_gid(port_)},
      pkey_index_{choose_pkey(port_)} {
  ibv_gid gid{};
  if (ibv_query_gid(context(), port_.number, gid_index_, &gid) != 0 ||
      gid.global.interface_id == 0) {
    const std::string what = text("entry ", gid_index_, " of the GID table of ", port_.name(),
                                  " is empty; set btl_openib_gid_index to one that "
                                  "`ibv_devinfo -v` lists");
    if (parameters().gid_index.is_default()) throw Failure{what};
    throw BadSetting{what};
  }
  const int reads = std::min({static_cast<int>(parameters().ib_qp_ous_rd_atom.value()),
                              port_.limits.max_qp_rd_atom, port_.limits.max_qp_init_rd_atom});
  address_ = {.gid = std::bit_cast<decltype(address_.gid)>(gid),
              .lid = port_.state.lid,
              .mtu = choose_mtu(port_),
              .reads = static_cast<std::uint8_t>(reads)};
}

bool Device::shares_subnet(const PortAddress& peer) const {
  return std::equal(peer.gid.begin(), peer.gid.begin() + 8, address_.gid.begin());
}

ibv_ah_attr Device::path_to(const PortAddress& peer) const {
  ibv_ah_attr path{.dlid = peer.lid,
                   .sl = static_cast<std::uint8_t>(parameters().ib_service_level.value()),
                   .port_num = port_.number};
  if (is_ethernet(port_.state) || (port_.state.flags & IBV_QPF_GRH_REQUIRED) != 0 ||
      !shares_subnet(peer)) {
    path.is_global = 1;
    path.grh = {
        .dgid = std::bit_cast<ibv_gid>(peer.gid), .sgid_index = gid_index_, .hop_limit = 64};
  }
  return path;
}

std::string Device::explain(std::string_view call, int error) const {
  std::string what = text(call, " failed on ", port_.name(), ": ", describe_errno(error));
  rlimit locked{};
  if ((error == ENOMEM || error == EPERM) && getrlimit(RLIMIT_MEMLOCK, &locked) == 0 &&
      locked.rlim_cur != RLIM_INFINITY) {
    what += text(". This process may lock only ", locked.rlim_cur / KiB,
                 " KiB of memory: set `ulimit -l unlimited` on every node, for the daemon that "
                 "starts the ranks too");
  }
  return what;
}

void Device::check(int result, std::string_view call) const {
  if (result != 0) throw Failure{explain(call, result > 0 ? result : errno)};
}

PinnedBlock::PinnedBlock(const Device& device, std::size_t bytes, int access,
                         const std::function<bool()>& make_room)
    : memory_{nullptr, {round_up(bytes, page_size())}} {
  bytes = memory_.get_deleter().bytes;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) device.check(-1, "mmap");
  memory_.reset(static_cast<std::byte*>(memory));
  while (!region_) {
    region_.reset(ibv_reg_mr(device.domain(), memory, bytes, access));
    const int error = errno;
    if (!region_ && !(make_room && make_room())) throw Failure{device.explain("ibv_reg_mr", error)};
  }
  static std::mutex counting;
  const std::scoped_lock lock{counting};
  counters::buffer_bytes.add(bytes);
}

ibv_sge PinnedBlock::piece(std::size_t offset, std::uint32_t length) const {
  return {.addr = address_of(data() + offset), .length = length, .lkey = region_->lkey};
}

void PinnedBlock::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

CompletionQueue::CompletionQueue(const Device& device, std::size_t expected,
                                 ibv_comp_channel* channel)
    : device_{device} {
  const auto entries = std::min<std::size_t>(expected, device.port().limits.max_cqe);
  queue_.reset(
      device.made(ibv_create_cq(device.context(), static_cast<int>(entries), nullptr, channel, 0),
                  "ibv_create_cq"));
}

void CompletionQueue::reserve(std::size_t entries) {
  const std::scoped_lock lock{mutex_};
  const std::size_t needed = reserved_ + entries;
  const std::size_t most = device_.port().limits.max_cqe;
  if (needed > most) {
    throw Failure{text("the receive queues need ", needed, " completion entries and ",
                       device_.port().name(), " has ", most,
                       "; use fewer buffers, or S for P, in btl_openib_receive_queues")};
  }
  if (needed > static_cast<std::size_t>(queue_->cqe)) {
    device_.check(ibv_resize_cq(get(), static_cast<int>(std::min(2 * needed, most))),
                  "ibv_resize_cq");
  }
  reserved_ = needed;
}

void CompletionQueue::release(std::size_t entries) {
  const std::scoped_lock lock{mutex_};
  reserved_ -= entries;
}

XrcDomain::XrcDomain(const Device& device) {
  const opal_process_info_t& job = opal_process_info;
  if (job.job_session_dir == nullptr) {
    throw Failure{"XRC needs the job's session directory, and the launcher made none"};
  }
  // The domain belongs to the inode. The launcher removes the file with the session directory.
  const std::string path =
      text(job.job_session_dir, "/openib-xrc-", job.nodename, "-", device.port().device_name);
  const int file = open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) throw Failure{text("cannot create ", path, ": ", describe_errno(errno))};
  struct stat inode{};
  fstat(file, &inode);
  ibv_xrcd_init_attr wanted{.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                            .fd = file,
                            .oflags = O_CREAT};
  domain_.reset(ibv_open_xrcd(device.context(), &wanted));
  const int error = errno;
  close(file);
  if (!domain_) throw Failure{device.explain("ibv_open_xrcd", error)};
  identity_ =
      std::hash<std::string>{}(text(path, " ", job.my_name.jobid, " ", inode.st_ino, " ",
                                    device.port().number, " ", device.port().limits.node_guid));
}

void XrcDomain::Close::operator()(ibv_xrcd* domain) const { ibv_close_xrcd(domain); }

}  // namespace godwit::openib
