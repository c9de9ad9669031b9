#include "godwit/net/btl.hpp"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "btl_rdma.hpp"
#include "godwit/core/copy.hpp"
#include "godwit/mca/component.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/net/partition_board.hpp"

namespace godwit::net {
namespace {

std::vector<mca_btl_base_module_t*> running_btls() {
  std::vector<mca_btl_base_module_t*> btls;
  if (!mca_bml_base_inited() || mca_bml.bml_add_procs == nullptr) return btls;
  mca_btl_base_selected_module_t* selected = nullptr;
  OPAL_LIST_FOREACH(selected, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
    btls.push_back(selected->btl_module);
  }
  return btls;
}

void report_failure(mca_btl_base_module_t* btl, int32_t flags, opal_proc_t* peer, char* detail) {
  if ((flags & MCA_BTL_ERROR_FLAGS_FATAL) == 0) return;
  mca::fatal(text("btl ", name_of(*btl), " failed",
                  peer == nullptr ? "" : text(" on the way to ", mca::describe(mca::id_of(*peer))),
                  detail == nullptr ? "" : text(": ", detail)));
}

/// Does for the BTLs what ob1 does when it is the pml: until then they hear nobody.
void introduce_processes() {
  const std::string_view pml = mca_pml_base_selected_component.pmlm_version.mca_component_name;
  if (pml == "ob1") return;
  const bool all_at_once = std::ranges::any_of(running_btls(), [](const auto* btl) {
    return (btl->btl_flags & MCA_BTL_FLAGS_SINGLE_ADD_PROCS) != 0;
  });
  std::size_t count = 0;
  ompi_proc_t** processes = all_at_once ? ompi_proc_world(&count) : ompi_proc_get_allocated(&count);
  if (processes == nullptr) throw std::bad_alloc{};
  opal_bitmap_t reachable;
  OBJ_CONSTRUCT(&reachable, opal_bitmap_t);
  opal_bitmap_init(&reachable, static_cast<int>(count));
  // A process without a route matters only once it is addressed, and is reported then.
  OPAL_THREAD_LOCK(&mca_bml_lock);
  mca_bml.bml_add_procs(count, processes, &reachable);
  OPAL_THREAD_UNLOCK(&mca_bml_lock);
  OBJ_DESTRUCT(&reachable);
  std::free(processes);
  mca_bml.bml_register_error(report_failure);
}

[[noreturn]] void report_no_route(ProcessId process) {
  mca::fatal(text("no BTL carries messages to ", mca::describe(process),
                  ". Add one that does, such as tcp, to --mca btl"));
}

/// Copies the parts to one place.
void join(std::span<const Bytes> parts, std::byte* to) {
  for (const Bytes part : parts) {
    copy_bytes(to, part.data(), part.size());
    to += part.size();
  }
}

/// One route carries all of a peer's messages, so they seldom overtake each other.
struct BtlEndpoint final : Endpoint {
  BtlEndpoint(ProcessId peer, const mca_bml_base_btl_t& route)
      : Endpoint{peer, largest_fragment(*route.btl)},
        btl{route.btl},
        path{route.btl_endpoint},
        is_stream{name_of(*btl) == "tcp"},
        // uct sends a lone header as a short message, whether it fits or not.
        has_sendi{btl->btl_sendi != nullptr && name_of(*btl) != "uct"} {}
  /// For this process itself.
  explicit BtlEndpoint(ProcessId self) : Endpoint{self, 64 * KiB} {}

  static std::size_t largest_fragment(const mca_btl_base_module_t& module) {
    // Where sm can map its peers' memory, it has no fragments above the eager limit.
    const bool eager_only = name_of(module) == "sm";
    return eager_only ? module.btl_eager_limit : module.btl_max_send_size;
  }

  mca_btl_base_module_t* btl = nullptr;
  mca_btl_base_endpoint_t* path = nullptr;
  bool is_stream = false;
  bool has_sendi = false;
  std::atomic<bool> abandoned{false};
  std::atomic<unsigned> fragments_queued{0};
};

void sent(mca_btl_base_module_t* btl, mca_btl_base_endpoint_t*, mca_btl_base_descriptor_t* fragment,
          int code) {
  auto* counted_for = static_cast<BtlEndpoint*>(fragment->des_cbdata);
  if (reports_failure(*btl, code) && (counted_for == nullptr || !counted_for->abandoned)) {
    mca::fatal(text("btl ", name_of(*btl), " lost a message: ", opal_strerror(code)));
  }
  if (counted_for != nullptr) counted_for->fragments_queued.fetch_sub(1, std::memory_order_release);
}

void placed(mca_btl_base_module_t*, mca_btl_base_endpoint_t*, void*,
            mca_btl_base_registration_handle_t*, void*, void*, int) {
  // A message follows on the same stream, and reports any failure.
}

class BtlTransport;
constinit std::array<std::atomic<BtlTransport*>, 3> transports{};

/// Is in Open MPI's loop only while some transport has postponed work, and a little longer.
class Helper {
 public:
  static void summon() {
    if (registered_) return;
    const std::scoped_lock held{lock_};
    if (!registered_.exchange(true)) opal_progress_register(run);
  }
  static void dismiss() {
    const std::scoped_lock held{lock_};
    if (registered_.exchange(false)) opal_progress_unregister(run);
  }

 private:
  static int run();
  static bool catch_up();

  static constinit inline std::mutex lock_;
  static constinit inline std::atomic<bool> registered_{false};
  static constinit inline std::atomic<unsigned> idle_runs_{0};
};

class BtlTransport final : public Transport {
 public:
  BtlTransport(BtlUser user, const std::vector<mca_btl_base_module_t*>& btls)
      : slot_{static_cast<std::size_t>(user)},
        tag_{static_cast<mca_btl_base_tag_t>(MCA_BTL_TAG_USR + slot_)} {
    mca_btl_base_module_t* best = nullptr;
    for (mca_btl_base_module_t* btl : btls) {
      if (BtlRdma::suits(*btl) && (best == nullptr || btl->btl_bandwidth > best->btl_bandwidth)) {
        best = btl;
      }
    }
    if (best != nullptr) rdma_.emplace(*best, Helper::summon);
  }

  ~BtlTransport() override {
    transports[slot_] = nullptr;
    Helper::dismiss();
    if (std::ranges::any_of(transports, [](auto& other) { return other != nullptr; })) {
      Helper::summon();
    }
    for (auto& [process, peer] : endpoints_) {
      if (peer->fragments_queued == 0) continue;
      // The BTL calls back for these when it closes.
      peer->abandoned = true;
      std::ignore = peer.release();
    }
  }

  void listen(Delivery& delivery) override {
    delivery_ = &delivery;
    transports[slot_] = this;
    // Not through the BML, whose tables do not survive the choice of the pml.
    mca_btl_base_active_message_trigger[tag_] = {arrived, nullptr};
    for (mca_btl_base_module_t* btl : running_btls()) {
      if (btl->btl_register != nullptr) btl->btl_register(btl, tag_, arrived, nullptr);
    }
  }

  void connect() override {
    if (!std::exchange(connected_, true)) introduce_processes();
  }

  [[nodiscard]] Abilities abilities() const override {
    return rdma_ ? rdma_->abilities() : Abilities{};
  }

  [[nodiscard]] Endpoint& endpoint(ProcessId process) override {
    auto& peer = endpoints_[process];
    if (peer != nullptr) return *peer;
    if (process == self()) return *(peer = std::make_unique<BtlEndpoint>(process));
    connect();
    mca_bml_base_endpoint_t* routes = mca_bml_base_get_endpoint(&mca::process_of(process));
    if (routes == nullptr || routes->btl_eager.arr_size == 0) report_no_route(process);
    peer = std::make_unique<BtlEndpoint>(process, routes->btl_eager.bml_btls[0]);
    constexpr std::size_t least_fragment = KiB + cache_line;
    if (peer->largest_message() < least_fragment) {
      mca::fatal(text("btl ", name_of(*peer->btl), " sends at most ", peer->largest_message(),
                      " bytes at once. Raise its eager_limit and max_send_size to ", least_fragment,
                      " or more"));
    }
    return *peer;
  }

  [[nodiscard]] Outcome send(Endpoint& to, std::span<const Bytes> parts) override {
    auto& peer = static_cast<BtlEndpoint&>(to);
    std::size_t size = 0;
    for (const Bytes part : parts) size += part.size();
    if (peer.btl == nullptr) {
      loopback_.resize(size);
      join(parts, loopback_.data());
      delivery_->deliver(loopback_);
      return Outcome::done;
    }
    std::array<std::byte, 256> small;
    if (peer.has_sendi && size <= small.size()) {
      join(parts, small.data());
      if (peer.btl->btl_sendi(peer.btl, peer.path, nullptr, small.data(), size, 0, MCA_BTL_NO_ORDER,
                              send_flags, tag_, nullptr) == OPAL_SUCCESS) {
        return Outcome::done;
      }
    }
    return send_fragment(peer, parts, size);
  }

  [[nodiscard]] bool place(Endpoint& to, Address at, Bytes block) override {
    auto& peer = static_cast<BtlEndpoint&>(to);
    if (!peer.is_stream) return false;
    // tcp writes from the source and reads into the destination. Its lengths have 32 bits.
    constexpr std::size_t longest = 1024 * MiB;
    for (std::size_t done = 0; done < block.size(); done += longest) {
      const int code = peer.btl->btl_put(
          peer.btl, peer.path, const_cast<std::byte*>(&block[done]), at + done, nullptr, nullptr,
          std::min(longest, block.size() - done), 0, MCA_BTL_NO_ORDER, placed, nullptr, nullptr);
      if (code != OPAL_SUCCESS) return false;
    }
    return true;
  }

  [[nodiscard]] Outcome post(const Transfer& transfer) override { return rdma_->post(transfer); }

  int poll() override {
    if (!rdma_) return 0;
    const auto advance = rdma_->module().btl_component->btl_progress;
    const int events = advance == nullptr ? 0 : advance();
    rdma_->resume();
    return events;
  }

  [[nodiscard]] bool idle() const override {
    return std::ranges::all_of(endpoints_, [](const auto& entry) {
      return entry.second == nullptr || entry.second->fragments_queued == 0;
    });
  }

  [[nodiscard]] bool polled_by_open_mpi() const override { return true; }
  void request_catch_up() override { Helper::summon(); }

  /// Returns whether any postponed work is left.
  bool catch_up() {
    if (rdma_) rdma_->resume();
    return delivery_->catch_up() || (rdma_ && rdma_->has_stalled());
  }

  [[nodiscard]] std::unique_ptr<Registration> expose(void* memory, std::size_t bytes,
                                                     Caching caching) override {
    return rdma_->expose(memory, bytes, caching);
  }

  [[nodiscard]] std::unique_ptr<RemoteMemory> import(Endpoint& owner, Address start,
                                                     Bytes key) override {
    connect();
    // The BML lists a module with RDMA and atomics even where a faster one carries the messages.
    mca_bml_base_endpoint_t* routes = mca_bml_base_get_endpoint(&mca::process_of(owner.process()));
    mca_bml_base_btl_t* route =
        routes == nullptr ? nullptr
                          : mca_bml_base_btl_array_find(&routes->btl_rdma, &rdma_->module());
    if (route == nullptr) {
      const std::string_view name = name_of(rdma_->module());
      mca::fatal(text("btl ", name, " does not reach ", mca::describe(owner.process()),
                      ". Where only some nodes have its network, run with --mca btl ^", name));
    }
    return rdma_->import(owner, *route->btl_endpoint, start, key);
  }

 private:
  // Without priority, tcp leaves every fragment to the next turn of the event loop.
  static constexpr std::uint32_t send_flags =
      MCA_BTL_DES_FLAGS_PRIORITY | MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;

  Outcome send_fragment(BtlEndpoint& peer, std::span<const Bytes> parts, std::size_t size) const {
    // BTLs queue without limit, so fragments that hold much memory are counted. All of tcp's do.
    constexpr unsigned most_queued = 32;
    const bool counted = peer.is_stream || size > 4 * KiB;
    if (counted && peer.fragments_queued.load(std::memory_order_relaxed) >= most_queued) {
      return Outcome::retry;
    }
    mca_btl_base_descriptor_t* fragment =
        peer.btl->btl_alloc(peer.btl, peer.path, MCA_BTL_NO_ORDER, size,
                            send_flags | (counted ? MCA_BTL_DES_SEND_ALWAYS_CALLBACK : 0));
    if (fragment == nullptr) return Outcome::retry;
    join(parts, static_cast<std::byte*>(fragment->des_segments[0].seg_addr.pval));
    fragment->des_segments[0].seg_len = size;
    fragment->des_cbfunc = sent;
    fragment->des_cbdata = counted ? &peer : nullptr;
    if (counted) peer.fragments_queued.fetch_add(1, std::memory_order_relaxed);
    const int code = peer.btl->btl_send(peer.btl, peer.path, fragment, tag_);
    // For a send, "busy" means that the BTL has queued the fragment.
    if (code >= OPAL_SUCCESS || code == OPAL_ERR_RESOURCE_BUSY) return Outcome::done;
    if (!asks_for_retry(code)) return Outcome::failed;
    if (counted) peer.fragments_queued.fetch_sub(1, std::memory_order_relaxed);
    peer.btl->btl_free(peer.btl, fragment);
    return Outcome::retry;
  }

  static void arrived(mca_btl_base_module_t*, const mca_btl_base_receive_descriptor_t* fragment) {
    BtlTransport* transport = transports[fragment->tag - MCA_BTL_TAG_USR];
    if (transport == nullptr) return;
    // Only a fragment that was prepared from a datatype has a second segment.
    const mca_btl_base_segment_t& segment = fragment->des_segments[0];
    transport->delivery_->deliver(
        {static_cast<const std::byte*>(segment.seg_addr.pval), segment.seg_len});
  }

  std::size_t slot_;
  mca_btl_base_tag_t tag_;
  bool connected_ = false;
  Delivery* delivery_ = nullptr;
  std::optional<BtlRdma> rdma_;
  std::unordered_map<ProcessId, std::unique_ptr<BtlEndpoint>> endpoints_;
  std::vector<std::byte> loopback_;
};

bool Helper::catch_up() {
  bool left = false;
  for (BtlTransport* transport : transports) {
    if (transport != nullptr) left |= transport->catch_up();
  }
  return left;
}

int Helper::run() {
  try {
    constexpr unsigned runs_before_leaving = 256;
    const unsigned idle = catch_up() ? 0 : idle_runs_.load(std::memory_order_relaxed) + 1;
    idle_runs_.store(idle % runs_before_leaving, std::memory_order_relaxed);
    if (idle < runs_before_leaving) return 0;
    dismiss();
    // Whoever postponed work just now may have seen the helper still registered.
    if (catch_up()) summon();
    return 0;
  } catch (const std::exception& error) {
    mca::fatal(text("cannot serve the network: ", error.what()));
  }
}

}  // namespace

bool job_needs_network() {
  return mca::job_size() > mca::ranks_on_node() || !mca::settings().use_shm.on();
}

bool start_btls() {
  if (!mca_bml_base_inited()) {
    // Otherwise sm comes up without single copies, for every component that uses it later.
    if (mca_smsc == nullptr) mca_smsc_base_select();
    mca_bml_base_init(false, mca::multithreaded());
  }
  open_remote_partition_board();
  return !running_btls().empty();
}

std::unique_ptr<Transport> make_btl_transport(BtlUser user) {
  const std::vector<mca_btl_base_module_t*> btls = running_btls();
  if (btls.empty()) return nullptr;
  return std::make_unique<BtlTransport>(user, btls);
}

}  // namespace godwit::net
