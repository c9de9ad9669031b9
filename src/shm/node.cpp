#include "godwit/shm/node.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <unordered_map>

#include "agent.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/setting.hpp"

namespace godwit::shm {
namespace {

/// Never destroyed: MPI_Alloc_mem memory and neighbours' rings outlive MPI_Finalize.
struct Node {
  Card card;
  Front& front;
  Heap heap;
  std::mutex mutex;
  std::unordered_map<ProcessId, std::unique_ptr<Neighbour>> neighbours;
};
constinit Node* node = nullptr;

std::size_t heap_limit() {
  if (const std::uint64_t limit = mca::settings().shm_limit.value(); limit != 0) return limit;
  struct sysinfo memory{};
  sysinfo(&memory);
  return (memory.totalram + memory.totalswap) * memory.mem_unit;
}

Node* make_node() {
  Card card{.pid = getpid(), .file = memfd_create("godwit", MFD_CLOEXEC)};
  struct stat facts{};
  void* memory = MAP_FAILED;
  if (card.file >= 0 && fchmod(card.file, S_IRUSR | S_IWUSR) == 0 &&
      fstat(card.file, &facts) == 0 && getentropy(&card.secret, sizeof card.secret) == 0 &&
      getentropy(&card.agent_name, sizeof card.agent_name) == 0 &&
      resize_file(card.file, Front::size()) && reserve_pages(card.file, 0, Front::header_size())) {
    memory = mmap(nullptr, Front::size(), PROT_READ | PROT_WRITE, MAP_SHARED, card.file, 0);
  }
  if (memory == MAP_FAILED) {
    mca::warn(
        text("cannot create ", Front::size(),
             " bytes of shared memory, so Godwit steps aside. "
             "Raise the limits on descriptors, file size and address space (ulimit -n, -f, -v)"));
    if (card.file >= 0) close(card.file);
    return nullptr;
  }
  card.inode = facts.st_ino;
  auto& front = *static_cast<Front*>(memory);
  auto* made = new Node{card, front, Heap{card.file, Front::size(), front.segments, heap_limit()}};
  made->card.secret_address = address_of(&made->card.secret);
  return made;
}

}  // namespace

bool open_node() {
  static const bool opened = [] {
    node = make_node();
    if (node == nullptr) return false;
    pthread_atfork([] { node->heap.before_fork(); }, [] { node->heap.after_fork(false); },
                   [] { node->heap.after_fork(true); });
    if (mca::ranks_on_node() > 1) {
      // Under Yama this admits the launcher's other children, which are the neighbours.
      prctl(PR_SET_PTRACER, getppid());
      start_agent(node->card);
    }
    return true;
  }();
  // Each time, since a new session after MPI_Finalize starts a new exchange.
  if (opened) mca::publish_card(Card::key, node->card);
  return opened;
}

Heap& heap() { return node->heap; }

const Card& own_card() { return node->card; }

Front& own_front() { return node->front; }

bool reaches(ProcessId process) {
  return mca::settings().use_shm.on() && mca::is_neighbour(process);
}

Neighbour& neighbour(ProcessId process) {
  const std::scoped_lock lock{node->mutex};
  auto& known = node->neighbours[process];
  if (known == nullptr) {
    const auto card =
        process == mca::self() ? node->card : mca::fetch_card<Card>(process, Card::key);
    if (!card) {
      mca::fatal(text(mca::describe(process),
                      " does not run Godwit. Give every rank the same "
                      "environment and --mca options"));
    }
    known = std::make_unique<Neighbour>(process, *card);
  }
  return *known;
}

}  // namespace godwit::shm
