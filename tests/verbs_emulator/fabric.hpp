// The state that the processes of a job share: what adapters and switches would hold. One lock
// guards it, and each process's own state too. The process that posts a work request carries it out
// itself, with cross-process copies, so a target needs to do nothing.
#pragma once

#include <netinet/in.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <semaphore.h>

#include "pool.hpp"

namespace emulator {

constexpr int kMaxSge = 4;

/// A place in the chain of messages that round trips are counted from; 0 for one outside it.
using Hop = std::uint64_t;

struct AtomicOperation {
  std::uint64_t address, compare_add, swap;
  bool is_swap;
};

struct Process : Record {
  pid_t pid;
  pthread_mutex_t life;  ///< Robust, and held until the process ends.
  sem_t attention;       ///< Wakes the process's agent thread.
  Hop hop;
  // Atomics that mix with the CPU's have to run on a thread of their target.
  bool runs_atomics;
  sem_t atomic_asked, atomic_done;
  AtomicOperation atomic;
  std::uint64_t atomic_result;
};

/// One port, on the node that has this host name.
struct Adapter : Record {
  char host[72];
  int index;
  bool roce, down;
  std::uint16_t lid;
  ibv_gid gids[2];
  in_addr_t addresses[8];
};

struct ProtectionDomain : Record {};

struct Region : Record {
  Handle pd;
  std::uint64_t address, iova, length;
  unsigned access;
};

struct Event : Record {
  int type;
  void* object;  ///< In the process that gets the event.
  // The rest is for the connection manager.
  Handle connection;
  int status;
  rdma_conn_param parameters;
  std::uint8_t private_data[196];
};

struct Completion : Record {
  ibv_wc wc;
  std::uint64_t retires;  ///< Polling it frees the send queue up to this work request.
  Hop hop;
};

struct Receive : Record {
  std::uint64_t wr_id;
  int sge_count;
  ibv_sge sges[kMaxSge];
};

using EventPool = Pool<Event, 18>;
using CompletionPool = Pool<Completion, 22>;
using ReceivePool = Pool<Receive, 22>;
EventPool& event_pool();
CompletionPool& completion_pool();
ReceivePool& receive_pool();

/// Completion, asynchronous or connection events, and the descriptor that is readable with them.
struct Channel : Record {
  int fd;
  bool readable;
  Handle adapter;  ///< Whose port events it gets, if any.
  Fifo<Event, event_pool> events;
};

/// Where the events of a queue go.
struct EventSink {
  Handle channel;
  void* object;
};

struct CompletionQueue : Record {
  enum class Armed { kNo, kSolicited, kAll };
  std::uint32_t capacity;
  Armed armed;
  bool overrun;
  EventSink async, notify;
  Fifo<Completion, completion_pool> entries;
};

/// A shared receive queue, or a queue pair's own. Its handle is the SRQ number.
struct ReceiveQueue : Record {
  Handle pd;
  Handle xrcd, cq;  ///< For XRC only.
  ibv_srq_attr limits;
  EventSink async;
  Fifo<Receive, receive_pool> entries;
};

struct XrcDomain : Record {
  Handle adapter;
  std::uint64_t file_system, inode;  ///< Both 0 for a private domain.
  int holds;
};

/// Its handle is the QP number. An XRC target has no owner, and lives as long as its holds.
struct QueuePair : Record {
  ibv_qp_type type;
  ibv_qp_attr attr;
  Handle adapter, pd, xrcd, receive_queue, receive_cq;
  bool shares_receive_queue;
  int holds;
  std::uint64_t retired;
  EventSink async;
};

/// One process's reference to an XRC domain or an XRC target.
struct Hold : Record {
  Handle xrcd, qp;
};

/// The shared half of an rdma_cm_id.
struct Connection : Record {
  enum class State {
    kIdle,
    kAddressResolved,
    kRouteResolved,
    kListening,
    kConnecting,
    kRequested,
    kAccepted,
    kConnected,
    kClosed
  };
  State state;
  Handle channel, adapter, peer, peer_adapter, listener;
  rdma_cm_id* id;
  sockaddr_in source, destination;
  rdma_conn_param offered, peer_offered;
  std::uint8_t ack_timeout;
};

struct Fabric {
  char job[256];
  pthread_mutex_t lock;
  Hop first_hop, last_hop;
  std::uint16_t adapter_count, last_port;
  Pool<Process, 10> processes;
  Pool<Adapter, 8> adapters;
  Pool<ProtectionDomain, 14> pds;
  Pool<Region, 20> regions;
  Pool<Channel, 14> channels;
  Pool<CompletionQueue, 16> cqs;
  Pool<ReceiveQueue, 17, 24> receive_queues;
  Pool<XrcDomain, 12> xrcds;
  Pool<QueuePair, 17, 24> qps;
  Pool<Hold, 17> holds;
  Pool<Connection, 16> connections;
  EventPool events;
  CompletionPool completions;
  ReceivePool receives;
};

/// This job's fabric, which the first call finds or creates.
Fabric& fabric();

void init_robust_mutex(pthread_mutex_t& mutex);

/// Holds the fabric's lock. Every entry point takes it; what they call assumes it.
class Locked {
 public:
  Locked() { acquire(); }
  ~Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  static void acquire();
};

bool is_alive(Process& process);

/// Frees what dead processes held, as their kernel would.
void bury_the_dead();

void release(Hold& hold);
void remove(Channel& channel);
void remove(CompletionQueue& cq);
void remove(ReceiveQueue& queue);
void remove(Connection& connection);

}  // namespace emulator
