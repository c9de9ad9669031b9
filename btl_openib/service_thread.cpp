#include "service_thread.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>

#include "godwit/mca/message.hpp"

namespace godwit::openib {
namespace {

/// How often it looks whether the program has left MPI, and how often once messages are arriving.
constexpr std::chrono::milliseconds slow_tick{20};
constexpr std::chrono::milliseconds fast_tick{1};

/// A thread that is started meanwhile inherits the mask, and so leaves signals to the program.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void report_refusal(const std::string& why) {
  mca::warn(text("btl openib cannot accept a connection: ", why));
}

ServiceThread::ServiceThread(const Device& device, Engine& engine, Connector& connector)
    : device_{device}, engine_{engine}, connector_{connector}, stop_{eventfd(0, EFD_CLOEXEC)} {
  if (stop_ < 0) device.check(-1, "eventfd");
  // An event can be withdrawn, with its QP, after poll has reported it.
  const int events = device.context()->async_fd;
  fcntl(events, F_SETFL, fcntl(events, F_GETFL) | O_NONBLOCK);
  const SignalsBlocked blocked;
  thread_ = std::thread{&ServiceThread::run, this};
  pthread_setname_np(thread_.native_handle(), "godwit-openib");
}

ServiceThread::~ServiceThread() {
  eventfd_write(stop_, 1);
  thread_.join();
  close(stop_);
}

void ServiceThread::run() {
  try {
    serve();
  } catch (const std::exception& error) {
    engine_.fail({}, error.what());
  }
}

void ServiceThread::serve() {
  std::array<pollfd, 3> watched{{{.fd = stop_, .events = POLLIN},
                                 {.fd = connector_.descriptor(), .events = POLLIN},
                                 {.fd = device_.context()->async_fd, .events = POLLIN}}};
  const auto& [stop, connections, events] = watched;
  std::chrono::milliseconds tick = slow_tick;
  for (auto next_look = Clock::now() + tick; stop.revents == 0;) {
    if (::poll(watched.data(), watched.size(), static_cast<int>(tick.count())) < 0) continue;
    if (connections.revents != 0) connector_.serve();
    ibv_async_event event{};
    if (events.revents != 0 && ibv_get_async_event(device_.context(), &event) == 0) {
      handle(event);
      ibv_ack_async_event(&event);
    }
    const auto now = Clock::now();
    if (now < next_look) continue;
    connector_.retry(now);
    tick = engine_.stand_in() ? fast_tick : std::min(2 * tick, slow_tick);
    next_look = now + tick;
  }
}

void ServiceThread::handle(const ibv_async_event& event) {
  const std::string what =
      text("the adapter reports \"", ibv_event_type_str(event.event_type), "\"");
  switch (event.event_type) {
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      static_cast<ReceiveQueue*>(event.element.srq->srq_context)->grow();
      break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR: {
      const auto* pair = static_cast<const QueuePair*>(event.element.qp->qp_context);
      engine_.fail(pair == nullptr ? std::nullopt : std::optional{pair->peer()}, what);
      break;
    }
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL: engine_.fail({}, what); break;
    case IBV_EVENT_PORT_ERR:
      // Connections survive a short outage. After a long one their sends fail, and name the peer.
      if (event.element.port_num == device_.port().number) {
        mca::warn(text("btl openib: port ", device_.port().name(), " has gone down"));
      }
      break;
    default: break;
  }
}

}  // namespace godwit::openib
