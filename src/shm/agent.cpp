#include "agent.hpp"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <vector>

#include "godwit/core/copy.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::shm {
namespace {

constexpr std::size_t most_runs = 1024;
constexpr std::size_t most_bytes = 128 * KiB;

/// Followed by its runs and, for a write, their bytes. The answer is the bytes or one byte.
struct Errand {
  enum class Kind : std::uint64_t { file, read, write };
  Secret secret;
  Kind kind;
  std::size_t runs;
  std::size_t bytes;
};

/// In the abstract namespace, so nothing is left behind.
sockaddr_un address_for(const Card& card) {
  sockaddr_un address{.sun_family = AF_UNIX};
  text("godwit.", card.agent_name).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

template <class Call>
auto despite_signals(Call call) {
  for (;;) {
    if (const auto result = call(); result >= 0 || errno != EINTR) return result;
  }
}

bool send_all(int socket, const void* data, std::size_t bytes) {
  for (const char* next = static_cast<const char*>(data); bytes > 0;) {
    const ssize_t sent = despite_signals([&] { return send(socket, next, bytes, MSG_NOSIGNAL); });
    if (sent <= 0) return false;
    next += sent;
    bytes -= sent;
  }
  return true;
}

bool receive_all(int socket, void* data, std::size_t bytes) {
  for (char* next = static_cast<char*>(data); bytes > 0;) {
    const ssize_t got = despite_signals([&] { return recv(socket, next, bytes, MSG_WAITALL); });
    if (got <= 0) return false;
    next += got;
    bytes -= got;
  }
  return true;
}

bool is_same_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/// One byte, with room for a descriptor beside it.
struct Envelope {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

void send_file(int socket, int file) {
  Envelope envelope;
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  store(CMSG_DATA(header), file);
  sendmsg(socket, &envelope.message, MSG_NOSIGNAL);
}

void serve(int socket, const Card& card) {
  std::vector<Run> runs;
  std::vector<std::byte> bytes;
  for (Errand errand{}; receive_all(socket, &errand, sizeof errand);) {
    if (errand.secret != card.secret || errand.runs > most_runs || errand.bytes > most_bytes)
      return;
    if (errand.kind == Errand::Kind::file) return send_file(socket, card.file);
    runs.resize(errand.runs);
    bytes.resize(errand.bytes);
    if (!receive_all(socket, runs.data(), runs.size() * sizeof(Run))) return;
    if (errand.kind == Errand::Kind::read) {
      gather(runs, bytes.data());
      send_all(socket, bytes.data(), bytes.size());
    } else if (receive_all(socket, bytes.data(), bytes.size())) {
      scatter(runs, bytes.data());
      send_all(socket, "", 1);
    }
  }
}

bool connect_to(int socket, const Card& card) {
  const sockaddr_un address = address_for(card);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  return despite_signals([&] { return connect(socket, generic, sizeof address); }) == 0 &&
         is_same_user(socket);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

bool start_agent(const Card& card) {
  const int listener = new_socket();
  const sockaddr_un address = address_for(card);
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    close(listener);
    return false;
  }
  // The program's signals must not be delivered to this thread.
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  bool started = true;
  try {
    std::thread{[listener, &card] {
      pthread_setname_np(pthread_self(), "godwit-agent");
      for (;;) {
        const Descriptor client{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)};
        if (client.get() < 0) {
          usleep(10'000);  // Out of descriptors, perhaps not for long.
        } else if (is_same_user(client.get())) {
          serve(client.get(), card);
        }
      }
    }}.detach();
  } catch (const std::system_error&) {
    close(listener);
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  return started;
}

int ask_agent_for_file(const Card& card) {
  const Descriptor socket{new_socket()};
  const Errand errand{card.secret, Errand::Kind::file};
  if (!connect_to(socket.get(), card) || !send_all(socket.get(), &errand, sizeof errand)) return -1;
  Envelope envelope;
  if (despite_signals([&] { return recvmsg(socket.get(), &envelope.message, MSG_CMSG_CLOEXEC); }) !=
      1)
    return -1;
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  return header == nullptr ? -1 : load<int>(CMSG_DATA(header));
}

bool ask_agent_to_copy(const Card& card, Cursor& local, Cursor& remote, std::size_t bytes,
                       bool writing) {
  // A connection for each call, so that descriptors do not grow with the neighbours.
  const Descriptor socket{new_socket()};
  if (!connect_to(socket.get(), card)) return false;
  std::vector<Run> runs;
  std::vector<std::byte> data(std::min(bytes, most_bytes));
  while (bytes > 0) {
    Errand errand{card.secret, writing ? Errand::Kind::write : Errand::Kind::read};
    for (runs.clear(); runs.size() < most_runs && errand.bytes < std::min(bytes, most_bytes);) {
      runs.push_back(remote.take(std::min(bytes, most_bytes) - errand.bytes));
      errand.bytes += runs.back().bytes();
    }
    errand.runs = runs.size();
    bytes -= errand.bytes;
    if (writing) pack(local, data.data(), errand.bytes);
    if (!send_all(socket.get(), &errand, sizeof errand) ||
        !send_all(socket.get(), runs.data(), runs.size() * sizeof(Run)) ||
        !send_all(socket.get(), data.data(), writing ? errand.bytes : 0) ||
        !receive_all(socket.get(), data.data(), writing ? 1 : errand.bytes)) {
      return false;
    }
    if (!writing) unpack(local, data.data(), errand.bytes);
  }
  return true;
}

}  // namespace godwit::shm
