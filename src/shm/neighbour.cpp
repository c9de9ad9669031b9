#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "agent.hpp"
#include "godwit/core/copy.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/setting.hpp"

namespace godwit::shm {
namespace {

/// The blocks of one side of a system call.
class Blocks {
 public:
  /// Lists up to `limit` bytes, and returns how many. The cursor is a copy, since the call may
  /// take fewer.
  std::size_t fill(Cursor cursor, std::size_t limit) {
    std::size_t bytes = 0;
    for (count_ = 0; bytes < limit && count_ < list_.size();) {
      const Run run = cursor.take(limit - bytes);
      for (std::size_t index = 0; index < run.count && count_ < list_.size(); ++index) {
        list_[count_++] = {pointer_to(run.block(index)), run.length};
        bytes += run.length;
      }
    }
    return bytes;
  }
  [[nodiscard]] const iovec* data() const { return list_.data(); }
  [[nodiscard]] std::size_t size() const { return count_; }

 private:
  std::array<iovec, 256> list_;
  std::size_t count_ = 0;
};

bool holds_secret(const Card& card) {
  Secret seen{};
  const iovec local{&seen, sizeof seen};
  const iovec remote{pointer_to(card.secret_address), sizeof seen};
  // Writing it back tries the other call too, which a container may forbid separately.
  return process_vm_readv(card.pid, &local, 1, &remote, 1, 0) == sizeof seen &&
         seen == card.secret &&
         process_vm_writev(card.pid, &local, 1, &remote, 1, 0) == sizeof seen;
}

}  // namespace

Neighbour::Neighbour(ProcessId process, const Card& card)
    : process_{process}, card_{std::make_unique<Card>(card)} {
  if (process == mca::self()) {
    front_ = &own_front();
    copies_directly_ = true;
    return;
  }
  copies_directly_ = mca::settings().use_cma.on() && holds_secret(card);
  const Descriptor file{open_file()};
  void* memory = mmap(nullptr, Front::size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) {
    mca::fatal(text("cannot map the shared memory of ", mca::describe(process),
                    ". Raise the limits on descriptors and address space (ulimit -n, -v). If the "
                    "ranks are in separate containers, add --mca godwit_use_shm 0"));
  }
  front_ = static_cast<Front*>(memory);
}

Neighbour::~Neighbour() = default;

int Neighbour::open_file() const {
  // In another pid namespace the path leads to a stranger's file, which must not even be opened.
  const std::string path = text("/proc/", card_->pid, "/fd/", card_->file);
  struct stat theirs{};
  struct stat ours{};
  if (mca::settings().use_cma.on() && stat(path.c_str(), &theirs) == 0 &&
      fstat(own_card().file, &ours) == 0 && theirs.st_ino == card_->inode &&
      theirs.st_dev == ours.st_dev) {
    if (const int file = open(path.c_str(), O_RDWR | O_CLOEXEC); file >= 0) return file;
  }
  return process_ == mca::self() ? fcntl(card_->file, F_DUPFD_CLOEXEC, 0)
                                 : ask_agent_for_file(*card_);
}

std::byte* Neighbour::map_segment(std::size_t index) {
  const std::scoped_lock lock{mutex_};
  if (std::byte* mapped = segments_[index].load(std::memory_order_relaxed)) return mapped;
  void* memory = nullptr;
  if (process_ == mca::self()) {
    memory = heap().segment(index);
  } else {
    const Descriptor file{open_file()};
    const Segment segment = front_->segments[index];
    memory = mmap(nullptr, segment.size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(),
                  static_cast<off_t>(segment.file_offset));
    if (memory == MAP_FAILED) return nullptr;
  }
  segments_[index].store(static_cast<std::byte*>(memory), std::memory_order_release);
  return static_cast<std::byte*>(memory);
}

Ring Neighbour::connect(Lane lane) {
  const std::size_t place = mca::rank_on_node();
  if (must_reserve_pages() && !reserve_pages(Descriptor{open_file()}.get(),
                                             Front::ring_offset(lane, place), Front::ring_size())) {
    throw std::bad_alloc{};
  }
  const Ring ring = front_->ring(lane, place);
  ring.control->writer = mca::self();
  const std::uint32_t entry =
      front_->writer_counts[static_cast<std::size_t>(lane)].fetch_add(1, std::memory_order_relaxed);
  // Release pairs with the acquire in Inbox, for the writer's name.
  front_->writers(lane)[entry].store(place + 1, std::memory_order_release);
  return ring;
}

bool Neighbour::transfer(Cursor& local, Cursor& remote, std::size_t bytes, bool writing) {
  if (process_ == mca::self()) {
    copy(writing ? remote : local, writing ? local : remote, bytes);
    return true;
  }
  if (!copies_directly_) return ask_agent_to_copy(*card_, local, remote, bytes, writing);
  const auto call = writing ? process_vm_writev : process_vm_readv;
  Blocks here;
  Blocks there;
  while (bytes > 0) {
    there.fill(remote, here.fill(local, bytes));
    const ssize_t moved = call(card_->pid, here.data(), here.size(), there.data(), there.size(), 0);
    // The kernel pins the far side's pages, which it cannot do for a device's memory.
    if (moved <= 0)
      return errno != ESRCH && ask_agent_to_copy(*card_, local, remote, bytes, writing);
    local.skip(moved);
    remote.skip(moved);
    bytes -= moved;
  }
  return true;
}

bool Neighbour::read(Cursor& local, Cursor& remote, std::size_t bytes) {
  return transfer(local, remote, bytes, false);
}

bool Neighbour::write(Cursor& remote, Cursor& local, std::size_t bytes) {
  return transfer(local, remote, bytes, true);
}

bool Neighbour::read(void* local, Address remote, std::size_t bytes) {
  Cursor here{Run{address_of(local), bytes}};
  Cursor there{Run{remote, bytes}};
  return transfer(here, there, bytes, false);
}

bool Neighbour::write(Address remote, const void* local, std::size_t bytes) {
  Cursor here{Run{address_of(local), bytes}};
  Cursor there{Run{remote, bytes}};
  return transfer(here, there, bytes, true);
}

}  // namespace godwit::shm
