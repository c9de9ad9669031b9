#include "fabric.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace emulator {
namespace {

std::string job_name() {
  std::string name = "group " + std::to_string(getpgrp());
  if (const char* chosen = std::getenv("VERBS_EMULATOR_JOB")) {
    name = chosen;
  } else if (const char* pmix = std::getenv("PMIX_NAMESPACE")) {
    name.assign(pmix, std::strcspn(pmix, "@"));  // Spawned jobs differ only after the @.
  }
  return name.substr(0, sizeof(Fabric::job) - 1);
}

Fabric* map_segment(int id) {
  void* address = shmat(id, nullptr, 0);
  return address == MAP_FAILED ? nullptr : static_cast<Fabric*>(address);
}

Fabric* find_fabric(const std::string& job) {
  shm_info totals{};
  const int last = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&totals));
  for (int index = 0; index <= last; ++index) {
    shmid_ds segment{};
    const int id = shmctl(index, SHM_STAT, &segment);
    if (id < 0 || segment.shm_segsz != sizeof(Fabric) || segment.shm_perm.uid != geteuid())
      continue;
    Fabric* candidate = map_segment(id);
    if (candidate == nullptr) continue;
    if (job == candidate->job) return candidate;
    shmdt(candidate);
  }
  return nullptr;
}

// Linux lets others attach a System V segment that is already marked for removal. So the fabric
// ends with its last process however that ends, and network namespaces do not hide it.
Fabric* create_fabric(const std::string& job) {
  const int id = shmget(IPC_PRIVATE, sizeof(Fabric), SHM_NORESERVE | 0600);
  Fabric* created = map_segment(id);
  if (created == nullptr) die("cannot create the fabric's shared memory: ", std::strerror(errno));
  shmctl(id, IPC_RMID, nullptr);
  init_robust_mutex(created->lock);
  job.copy(created->job, job.size());
  return created;
}

Fabric* attach() {
  const int turn = open("/dev/shm", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (turn < 0) die("cannot open /dev/shm: ", std::strerror(errno));
  while (flock(turn, LOCK_EX) != 0 && errno == EINTR) {
  }
  const std::string job = job_name();
  Fabric* found = find_fabric(job);
  if (found == nullptr) found = create_fabric(job);
  flock(turn, LOCK_UN);
  close(turn);
  return found;
}

void bury(Process& process) {
  Fabric& all = fabric();
  const auto sweep = [&](auto& pool, auto dispose) {
    pool.for_each([&](auto& record) {
      if (record.owner == process.self) dispose(record);
    });
  };
  const auto dispose = [](auto& record) { remove(record); };
  sweep(all.connections, dispose);
  sweep(all.holds, release);
  sweep(all.qps, [&](QueuePair& qp) { all.qps.remove(qp); });
  sweep(all.receive_queues, dispose);
  sweep(all.cqs, dispose);
  sweep(all.channels, dispose);
  sweep(all.regions, [&](Region& region) { all.regions.remove(region); });
  sweep(all.pds, [&](ProtectionDomain& pd) { all.pds.remove(pd); });
  all.processes.remove(process);
}

}  // namespace

void die(const char* reason, const char* detail) {
  std::fprintf(stderr, "verbs emulator: %s%s\n", reason, detail);
  std::abort();
}

Fabric& fabric() {
  static Fabric* const attached = attach();
  return *attached;
}

EventPool& event_pool() { return fabric().events; }
CompletionPool& completion_pool() { return fabric().completions; }
ReceivePool& receive_pool() { return fabric().receives; }

void init_robust_mutex(pthread_mutex_t& mutex) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &kind);
  pthread_mutexattr_destroy(&kind);
}

void Locked::acquire() {
  if (pthread_mutex_lock(&fabric().lock) == EOWNERDEAD) pthread_mutex_consistent(&fabric().lock);
}

Locked::~Locked() { pthread_mutex_unlock(&fabric().lock); }

bool is_alive(Process& process) {
  const int result = pthread_mutex_trylock(&process.life);
  if (result == EBUSY) return true;
  if (result == EOWNERDEAD) pthread_mutex_consistent(&process.life);
  pthread_mutex_unlock(&process.life);
  return false;
}

void bury_the_dead() {
  fabric().processes.for_each([](Process& process) {
    if (!is_alive(process)) bury(process);
  });
}

void release(Hold& hold) {
  Fabric& all = fabric();
  if (QueuePair* qp = all.qps.find(hold.qp); qp && --qp->holds == 0) all.qps.remove(*qp);
  if (XrcDomain* xrcd = all.xrcds.find(hold.xrcd); xrcd && --xrcd->holds == 0) {
    all.xrcds.remove(*xrcd);
  }
  all.holds.remove(hold);
}

void remove(Channel& channel) {
  channel.events.clear();
  fabric().channels.remove(channel);
}

void remove(CompletionQueue& cq) {
  cq.entries.clear();
  fabric().cqs.remove(cq);
}

void remove(ReceiveQueue& queue) {
  queue.entries.clear();
  fabric().receive_queues.remove(queue);
}

}  // namespace emulator
