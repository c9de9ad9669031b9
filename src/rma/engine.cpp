#include "engine.hpp"

#include "godwit/mca/message.hpp"
#include "window.hpp"

namespace godwit::rma {
namespace {

net::Abilities abilities_of(const net::Channel* channel) {
  return channel != nullptr ? channel->abilities() : net::Abilities{};
}

}  // namespace

Engine::Engine(const char* name, Rings& rings, std::unique_ptr<net::Transport> transport)
    : rings_{rings},
      channel_{transport == nullptr
                   ? nullptr
                   : std::make_unique<net::Channel>(std::move(transport), mutex,
                                                    static_cast<net::Receiver&>(*this))},
      abilities_{abilities_of(channel_.get())},
      pool_{channel_.get()},
      directory_{name, pool_, channel_.get()},
      state_{*reinterpret_cast<ProcessState*>(pool_.allocate(sizeof(ProcessState)))} {
  directory_.insert(keys::process(), bytes_of(pool_.locate(reinterpret_cast<std::byte*>(&state_))));
  peers_[mca::self()].state = &state_;
  RangeLocks::place_on_node = mca::rank_on_node();
}

Engine::~Engine() = default;

void Engine::add(Window& window) {
  if (channel_ != nullptr) channel_->connect();
  windows_.emplace(window.id(), &window);
}

void Engine::remove(const Window& window) {
  // Progress stops with the last window, so nothing may be left to send.
  wait(true, [this] {
    return windows_.size() > 1 || (rings_.idle() && (channel_ == nullptr || channel_->idle()));
  });
  windows_.erase(window.id());
  last_signalled_ = nullptr;
}

template <class Done>
void Engine::await(Done done) {
  if (!offloaded()) return wait(true, done);
  for (mca::Backoff backoff; !done();) {
    channel_->drive();
    if (mca::oversubscribed() && !done()) backoff.pause();
  }
}

std::optional<net::DirectoryEntry> Engine::search(ProcessId owner, const net::DirectoryKey& key) {
  net::Directory::Search search{directory_, owner, key};
  bool over = false;
  await([&] { return over = over || search.advance(); });
  return search.found();
}

std::optional<net::Locator> Engine::find_locator(ProcessId owner, const net::DirectoryKey& key) {
  const auto entry = search(owner, key);
  if (!entry || entry->key != key) return {};
  return load<net::Locator>(entry->value.data());
}

ProcessState& Engine::map_state(ProcessId neighbour) {
  Peer& peer = peers_[neighbour];
  if (peer.state == nullptr) {
    peer.state = reinterpret_cast<ProcessState*>(
        net::ExposedPool::map(find_locator(neighbour, keys::process()).value()));
  }
  return *peer.state;
}

RemoteRef Engine::reach_state(ProcessId process) {
  Peer& peer = peers_[process];
  if (!peer.remote_state)
    peer.remote_state = pool_.reach(find_locator(process, keys::process()).value());
  return *peer.remote_state;
}

RingRoute& Engine::ring_route(ProcessId neighbour) {
  ProcessState& state = map_state(neighbour);
  auto& route = peers_[neighbour].ring_route;
  if (route == nullptr) route = std::make_unique<RingRoute>(*this, neighbour, state);
  return *route;
}

NetworkRoute& Engine::network_route(ProcessId process) {
  auto& route = peers_[process].network_route;
  if (route == nullptr) route = std::make_unique<NetworkRoute>(*this, process);
  return *route;
}

void Engine::Transfers::post(net::Transfer transfer) {
  transfer.completion = this;
  peer_ = &transfer.remote.memory().owner();
  ++pending_;
  engine_.channel_->post(transfer);
}

void Engine::Transfers::wait_for_pending() {
  engine_.await([this] { return pending_ == 0; });
}

void Engine::Transfers::complete(Status status) {
  if (status != Status::ok)
    mca::fatal(text("the network failed to reach a window of ", mca::describe(peer_->process())));
  --pending_;
}

void Engine::transfer(const net::Transfer& transfer) {
  Transfers one{*this};
  one.post(transfer);
  one.wait();
}

std::uint64_t Engine::fetch_add(RemoteRef word, std::uint64_t operand) {
  std::uint64_t old = 0;
  transfer({net::Transfer::Kind::fetch_add, word, &old, sizeof old, nullptr, operand});
  return old;
}

std::uint64_t Engine::compare_swap(RemoteRef word, std::uint64_t expected, std::uint64_t desired) {
  std::uint64_t old = 0;
  transfer({net::Transfer::Kind::compare_swap, word, &old, sizeof old, nullptr, desired, expected});
  return old;
}

int Engine::poll() {
  int events = serve_neighbours();
  events += rings_.exchange_signals([this](const Signal& signal) { deliver(signal); });
  if (channel_ != nullptr) events += channel_->progress();
  return awake_.empty() ? events : events + advance_routes();
}

int Engine::advance_routes() {
  int events = 0;
  for (std::size_t index = 0; index < awake_.size();) {
    Route& route = *awake_[index];
    route.push(false);
    events += route.advance();
    if (route.busy()) {
      ++index;
      continue;
    }
    route.awake = false;
    awake_[index] = awake_.back();
    awake_.pop_back();
  }
  return events;
}

void Engine::deliver(const Signal& signal) {
  if (last_signalled_ == nullptr || last_signalled_->id() != signal.window) {
    const auto found = windows_.find(signal.window);
    if (found == windows_.end()) return;  // A post that no start ever answered.
    last_signalled_ = found->second;
  }
  last_signalled_->receive(signal);
}

}  // namespace godwit::rma
