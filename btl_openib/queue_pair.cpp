#include "queue_pair.hpp"

#include <algorithm>
#include <bit>

#include "failure.hpp"
#include "godwit/core/memory.hpp"
#include "godwit/mca/message.hpp"
#include "parameters.hpp"

namespace godwit::openib {
namespace {

/// The first queue's QP also carries RDMA, and gets this many more entries for it.
constexpr std::uint32_t rdma_depth = 64;

std::vector<QueueSpec> checked(std::vector<QueueSpec> specs, const Port& port) {
  for (std::size_t index = 0; index < specs.size(); ++index) {
    const QueueSpec& spec = specs[index];
    const std::string where = text("btl_openib_receive_queues, queue ", index + 1, ": ");
    if (spec.kind == QueueKind::xrc && !has_xrc(port.limits)) {
      throw BadSetting{text(where, "the type is X, but ", port.device_name,
                            " has no XRC; write S in place of each X")};
    }
    const std::uint32_t most =
        spec.kind == QueueKind::per_peer ? port.limits.max_qp_wr : port.limits.max_srq_wr;
    if (spec.buffers <= most) continue;
    const std::string what =
        most == 0 ? text(where, port.device_name, " has no shared queues; use the type P")
                  : text(where, "the field buffers makes ", spec.buffers, ", but ",
                         port.device_name, " takes ", most, " at most; lower it");
    if (parameters().receive_queues.is_default()) throw Failure{what};
    throw BadSetting{what};
  }
  return specs;
}

/// With P queues this is a start: the completion queue grows as peers connect.
std::size_t expected_receives(const std::vector<QueueSpec>& specs) {
  const std::size_t peers = std::min<std::size_t>(mca::job_size(), 4);
  std::size_t total = 0;
  for (const QueueSpec& spec : specs) {
    total += spec.buffers * (spec.kind == QueueKind::per_peer ? peers : 1);
  }
  return total;
}

std::uint8_t byte_of(const mca::Setting& setting) {
  return static_cast<std::uint8_t>(setting.value());
}

}  // namespace

Queues::Queues(const Device& device, std::vector<QueueSpec> specs)
    : device_{device},
      specs_{checked(std::move(specs), device.port())},
      send_completions_{std::min<std::uint32_t>(parameters().cq_size.value(),
                                                std::max(device.port().limits.max_cqe / 4, 1))},
      xrc_{specs_[0].kind == QueueKind::xrc ? std::make_unique<XrcDomain>(device) : nullptr},
      completions_{device, send_completions_ + expected_receives(specs_)},
      fence_{device, line_pair, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ} {
  completions_.reserve(send_completions_);
  for (const QueueSpec& spec : specs_) {
    auto& queue = shared_.emplace_back();
    if (spec.kind == QueueKind::per_peer) continue;
    queue = std::make_unique<ReceiveQueue>(device, spec, completions_, xrc());
    queue->fill();
  }
  inline_limit_ = probe_inline_limit();
}

std::uint32_t Queues::gather_limit() const { return std::min(device_.port().limits.max_sge, 2); }

std::uint32_t Queues::send_depth(unsigned queue) const {
  std::uint32_t depth = queue == 0 ? rdma_depth : 0;
  for (unsigned each = 0; each < specs_.size(); ++each) {
    if (each == queue || xrc_) depth += specs_[each].sends;
  }
  // Drivers need some of the device's limit for themselves.
  const std::uint32_t most = device_.port().limits.max_qp_wr / 2;
  return std::max(std::min(depth, most), 4U);
}

Welcome Queues::welcome(std::uint32_t alias) const {
  Welcome welcome{.fence = {address_of(fence_.data()), fence_.region().rkey}, .alias = alias};
  for (std::size_t queue = 0; queue < shared_.size(); ++queue) {
    if (shared_[queue]) welcome.srqs[queue] = shared_[queue]->number();
  }
  return welcome;
}

ibv_sge Queues::fence_sink() const { return fence_.piece(cache_line, 1); }

ibv_qp* Queues::create_sender(unsigned queue, std::uint32_t inline_bytes, void* context) {
  ibv_qp_cap size{.max_send_wr = send_depth(queue),
                  .max_send_sge = gather_limit(),
                  .max_inline_data = inline_bytes};
  if (xrc_) {
    ibv_qp_init_attr_ex wanted{.qp_context = context,
                               .send_cq = completions_.get(),
                               .cap = size,
                               .qp_type = IBV_QPT_XRC_SEND,
                               .comp_mask = IBV_QP_INIT_ATTR_PD,
                               .pd = device_.domain()};
    return ibv_create_qp_ex(device_.context(), &wanted);
  }
  if (!shared_[queue]) {
    size.max_recv_wr = specs_[queue].buffers;
    size.max_recv_sge = 1;
  }
  ibv_qp_init_attr wanted{.qp_context = context,
                          .send_cq = completions_.get(),
                          .recv_cq = completions_.get(),
                          .srq = shared_[queue] ? shared_[queue]->shared() : nullptr,
                          .cap = size,
                          .qp_type = IBV_QPT_RC};
  return ibv_create_qp(device_.domain(), &wanted);
}

std::uint32_t Queues::probe_inline_limit() {
  // Verbs has no query for it. With 188 bytes a work request still fits four cache lines.
  const auto given = optional_number(parameters().max_inline_data, 64 * KiB);
  for (std::uint32_t bytes = given.value_or(188);; bytes = std::bit_floor(bytes - 1)) {
    if (const Handle<ibv_qp, ibv_destroy_qp> trial{create_sender(0, bytes, nullptr)}) {
      if (given && bytes < *given) {
        mca::warn_once(text("btl_openib_max_inline_data is ", *given, ", more than ",
                            device_.port().name(), " takes. Using ", bytes));
      }
      return bytes;
    }
    if (bytes == 0) device_.check(-1, "ibv_create_qp");
  }
}

QueuePair::QueuePair(Queues& queues, Role role, ProcessId peer, unsigned queue)
    : device_{queues.device()}, peer_{peer}, role_{role} {
  if (role == Role::target) {
    ibv_qp_init_attr_ex wanted{.qp_context = this,
                               .qp_type = IBV_QPT_XRC_RECV,
                               .comp_mask = IBV_QP_INIT_ATTR_XRCD,
                               .xrcd = queues.xrc()->get()};
    qp_.reset(device_.made(ibv_create_qp_ex(device_.context(), &wanted), "ibv_create_qp"));
  } else {
    qp_.reset(
        device_.made(queues.create_sender(queue, queues.inline_limit(), this), "ibv_create_qp"));
  }
  ibv_qp_attr initial{.qp_state = IBV_QPS_INIT,
                      .pkey_index = device_.pkey_index(),
                      .port_num = device_.port().number};
  modify(initial, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  const QueueSpec& spec = queues.specs()[queue];
  if (spec.kind == QueueKind::per_peer) {
    receives_ = std::make_unique<ReceiveQueue>(device_, spec, queues.completions(), *qp_);
    receives_->fill();
  }
  counters::queue_pairs.add();
}

QueuePair::QueuePair(Queues& queues, QpNumber target, ProcessId peer)
    : device_{queues.device()}, peer_{peer}, role_{Role::target} {
  ibv_qp_open_attr wanted{.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
                                       IBV_QP_OPEN_ATTR_CONTEXT | IBV_QP_OPEN_ATTR_TYPE,
                          .qp_num = target,
                          .xrcd = queues.xrc()->get(),
                          .qp_context = this,
                          .qp_type = IBV_QPT_XRC_RECV};
  qp_.reset(device_.made(ibv_open_qp(device_.context(), &wanted), "ibv_open_qp"));
}

void QueuePair::join(const PortAddress& port, QpNumber theirs) {
  const PortAddress& mine = device_.address();
  const std::uint8_t reads = std::min(mine.reads, port.reads);
  ibv_qp_attr receiving{.qp_state = IBV_QPS_RTR,
                        .path_mtu = static_cast<ibv_mtu>(std::min(mine.mtu, port.mtu)),
                        .dest_qp_num = theirs,
                        .ah_attr = device_.path_to(port),
                        .max_dest_rd_atomic = reads};
  const int as_responder =
      role_ == Role::initiator ? 0 : IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  modify(receiving, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        as_responder);
  if (role_ == Role::target) return;
  ibv_qp_attr sending{.qp_state = IBV_QPS_RTS, .max_rd_atomic = reads};
  modify(sending, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                      IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void QueuePair::modify(ibv_qp_attr& attributes, int mask) {
  const Parameters& given = parameters();
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                               (device_.has_atomics() ? IBV_ACCESS_REMOTE_ATOMIC : 0);
  attributes.min_rnr_timer = byte_of(given.ib_min_rnr_timer);
  attributes.timeout = byte_of(given.ib_timeout);
  attributes.retry_cnt = byte_of(given.ib_retry_count);
  attributes.rnr_retry = byte_of(given.ib_rnr_retry);
  if (!given.ib_service_level.is_default()) attributes.ah_attr.sl = byte_of(given.ib_service_level);
  device_.check(ibv_modify_qp(get(), &attributes, mask), "ibv_modify_qp");
}

}  // namespace godwit::openib
