#include <map>

#include "connector.hpp"
#include "failure.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::openib {
namespace {

/// An unreliable QP that carries Packets. One thread may send while another receives.
class DatagramSocket {
 public:
  explicit DatagramSocket(const Device& device)
      : device_{device},
        slots_{
            std::min<std::uint32_t>({256, static_cast<std::uint32_t>(device.port().limits.max_cqe),
                                     static_cast<std::uint32_t>(device.port().limits.max_qp_wr)})},
        channel_{device.made(ibv_create_comp_channel(device.context()), "ibv_create_comp_channel")},
        sent_{device, slots_},
        received_{device, slots_, channel_.get()},
        buffers_{device, std::size_t{2} * slots_ * slot_size} {
    ibv_qp_init_attr wanted{
        .send_cq = sent_.get(),
        .recv_cq = received_.get(),
        .cap = {.max_send_wr = slots_, .max_recv_wr = slots_, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = 1};
    qp_.reset(device.made(ibv_create_qp(device.domain(), &wanted), "ibv_create_qp"));
    enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (std::uint32_t slot = 0; slot < slots_; ++slot) post_receive(slot);
    enter(IBV_QPS_RTR, 0);
    enter(IBV_QPS_RTS, IBV_QP_SQ_PSN);
    device.check(ibv_req_notify_cq(received_.get(), 0), "ibv_req_notify_cq");
  }

  [[nodiscard]] QpNumber number() const { return qp_->qp_num; }
  [[nodiscard]] int descriptor() const { return channel_->fd; }

  /// With no room it drops the packet, as the network may.
  void send(const PortAddress& to, const Packet& packet) {
    for (ibv_wc completion{}; ibv_poll_cq(sent_.get(), 1, &completion) > 0; ++finished_) {
      check(completion);
    }
    if (started_ - finished_ == slots_) return;
    ibv_sge piece = buffers_.piece((slots_ + started_ % slots_) * slot_size, sizeof packet);
    store(pointer_to(piece.addr), packet);
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND};
    request.wr.ud = {.ah = path_to(to), .remote_qpn = to.handshake_qp, .remote_qkey = queue_key};
    ibv_send_wr* refused = nullptr;
    const int error = ibv_post_send(qp_.get(), &request, &refused);
    if (error == ENOMEM) return;
    device_.check(error, "ibv_post_send");
    ++started_;
  }

  /// Call when the descriptor is readable.
  [[nodiscard]] std::vector<Packet> receive() {
    ibv_cq* queue = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) ibv_ack_cq_events(queue, 1);
    device_.check(ibv_req_notify_cq(received_.get(), 0), "ibv_req_notify_cq");
    std::vector<Packet> packets;
    for (ibv_wc completion{}; ibv_poll_cq(received_.get(), 1, &completion) > 0;) {
      check(completion);
      if (completion.byte_len == sizeof(ibv_grh) + sizeof(Packet)) {
        packets.push_back(
            load<Packet>(buffers_.data() + completion.wr_id * slot_size + sizeof(ibv_grh)));
      }
      post_receive(completion.wr_id);
    }
    return packets;
  }

 private:
  static constexpr std::uint32_t queue_key = 0x60d3171;
  static constexpr std::size_t slot_size = round_up(sizeof(ibv_grh) + sizeof(Packet), cache_line);

  static void check(const ibv_wc& completion) {
    if (completion.status == IBV_WC_SUCCESS) return;
    throw Failure{text("a connection message ended with status ",
                       static_cast<int>(completion.status), ", ",
                       ibv_wc_status_str(completion.status))};
  }

  void enter(ibv_qp_state state, int mask) {
    ibv_qp_attr attributes{.qp_state = state,
                           .qkey = queue_key,
                           .pkey_index = device_.pkey_index(),
                           .port_num = device_.port().number};
    device_.check(ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
  }

  void post_receive(std::uint64_t slot) {
    ibv_sge piece = buffers_.piece(slot * slot_size, slot_size);
    ibv_recv_wr request{.wr_id = slot, .sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    device_.check(ibv_post_recv(qp_.get(), &request, &refused), "ibv_post_recv");
  }

  ibv_ah* path_to(const PortAddress& port) {
    auto& path = paths_[{port.gid, port.lid}];
    if (!path) {
      ibv_ah_attr wanted = device_.path_to(port);
      path.reset(device_.made(ibv_create_ah(device_.domain(), &wanted), "ibv_create_ah"));
    }
    return path.get();
  }

  const Device& device_;
  std::uint32_t slots_;
  Handle<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  CompletionQueue sent_;
  CompletionQueue received_;
  PinnedBlock buffers_;  // Receive slots, then send slots.
  std::map<std::pair<decltype(PortAddress::gid), std::uint16_t>, Handle<ibv_ah, ibv_destroy_ah>>
      paths_;
  Handle<ibv_qp, ibv_destroy_qp> qp_;
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
};

/// Gives a Handshake the adapter to work on and the engine to work for.
class UdConnector final : public Connector, Fabric, Client {
 public:
  UdConnector(Queues& queues, Engine& engine)
      : queues_{queues}, engine_{engine}, socket_{queues.device()} {
    PortAddress port = queues.device().address();
    port.handshake_qp = socket_.number();
    const RetryPolicy policy{std::chrono::microseconds{parameters().udcm_timeout.value()},
                             static_cast<unsigned>(parameters().udcm_max_retry.value())};
    const Handshake::Setup setup{mca::self(), port, policy, *this, *this};
    handshake_ = queues.xrc() != nullptr ? make_xrc_handshake(setup) : make_pair_handshake(setup);
  }

  void describe(Card& card) const override { card.port.handshake_qp = socket_.number(); }
  void connect(ProcessId peer, unsigned queue, const Card& card) override {
    handshake_->connect(peer, queue, card);
  }
  [[nodiscard]] int descriptor() const override { return socket_.descriptor(); }
  void serve() override {
    for (const Packet& packet : socket_.receive()) {
      if (packet.queue < queues_.specs().size()) handshake_->receive(packet);
    }
  }
  void retry(Clock::time_point now) override { handshake_->retransmit(now); }

 private:
  void transmit(const PortAddress& to, const Packet& packet) override { socket_.send(to, packet); }
  QpNumber create(Role role, ProcessId peer, unsigned queue) override {
    return keep(std::make_unique<QueuePair>(queues_, role, peer, queue));
  }
  void join(QpNumber mine, const PortAddress& port, QpNumber theirs) override {
    find(mine).join(port, theirs);
  }
  void hold(QpNumber target, ProcessId peer) override {
    keep(std::make_unique<QueuePair>(queues_, target, peer));
  }

  Welcome welcome(ProcessId peer) override { return engine_.welcome(peer); }
  void established(ProcessId peer, unsigned queue, QpNumber qp, const Welcome& theirs) override {
    engine_.establish(peer, queue, find(qp).get(), theirs);
  }
  void failed(ProcessId peer, const std::string& why) override { engine_.fail(peer, why); }
  void refused(const std::string& why) override { report_refusal(why); }

  QpNumber keep(std::unique_ptr<QueuePair> pair) {
    const QpNumber number = pair->number();
    const std::scoped_lock lock{mutex_};
    pairs_.emplace(number, std::move(pair));
    return number;
  }
  QueuePair& find(QpNumber number) {
    const std::scoped_lock lock{mutex_};
    return *pairs_.at(number);
  }

  Queues& queues_;
  Engine& engine_;
  DatagramSocket socket_;
  std::mutex mutex_;
  std::map<QpNumber, std::unique_ptr<QueuePair>> pairs_;
  std::unique_ptr<Handshake> handshake_;
};

}  // namespace

std::unique_ptr<Connector> make_ud_connector(Queues& queues, Engine& engine) {
  return std::make_unique<UdConnector>(queues, engine);
}

}  // namespace godwit::openib
