#include "godwit/shm/heap.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace godwit::shm {
namespace {

constexpr std::size_t smallest_segment = 4 * MiB;
/// Free memory that stays resident, so that windows which come and go fault no pages in.
constexpr std::size_t retained = 64 * MiB;

HeapRef start_of_segment(std::size_t index) { return HeapRef{(index + 1) << heap_offset_bits}; }

/// Reading a hole would give it pages, so only what has been written is copied.
void copy_written_parts(int file, const Segment& segment, const std::byte* from, std::byte* to) {
  const auto start = static_cast<off_t>(segment.file_offset);
  const auto end = static_cast<off_t>(segment.file_offset + segment.size);
  for (off_t data = lseek(file, start, SEEK_DATA); data >= 0 && data < end;) {
    const off_t hole = std::min(lseek(file, data, SEEK_HOLE), end);
    std::memcpy(to + (data - start), from + (data - start), hole - data);
    data = lseek(file, hole, SEEK_DATA);
  }
}

}  // namespace

bool must_reserve_pages() {
  static const bool strict = std::ifstream{"/proc/sys/vm/overcommit_memory"}.get() == '2';
  return strict;
}

bool reserve_pages(int file, std::uint64_t offset, std::size_t bytes) {
  return !must_reserve_pages() ||
         posix_fallocate(file, static_cast<off_t>(offset), static_cast<off_t>(bytes)) == 0;
}

bool resize_file(int file, std::uint64_t size) {
  // Past the limit the kernel would send SIGXFSZ.
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur &&
         ftruncate(file, static_cast<off_t>(size)) == 0;
}

Heap::Heap(int file, std::uint64_t first_offset, SegmentTable& table, std::size_t limit)
    : file_{file}, file_size_{first_offset}, table_{table}, limit_{limit} {}

Heap::~Heap() {
  for (const auto mapping : std::span{mappings_}.first(segments_)) {
    munmap(mapping.data(), mapping.size());
  }
}

std::byte* Heap::allocate(std::size_t bytes, std::size_t alignment) {
  return take(bytes, alignment, limit_);
}

std::byte* Heap::allocate_zeroed(std::size_t bytes, std::size_t alignment) {
  std::byte* memory = allocate(bytes, alignment);
  if (memory == nullptr) return nullptr;
  // A large block starts on a page. Dropping its pages is quicker, and leaves them untouched.
  std::size_t dropped =
      bytes >= 256 * page_size() && !must_reserve_pages() ? bytes & ~(page_size() - 1) : 0;
  if (dropped > 0 && madvise(memory, dropped, MADV_REMOVE) != 0) dropped = 0;
  std::memset(memory + dropped, 0, bytes - dropped);
  return memory;
}

std::byte* Heap::allocate_state(std::size_t bytes, std::size_t alignment) {
  return take(bytes, alignment, std::size_t{1} << heap_offset_bits);
}

std::byte* Heap::take(std::size_t bytes, std::size_t alignment, std::size_t limit) {
  const std::scoped_lock lock{mutex_};
  // Segments are only aligned to pages.
  if (in_child_ || alignment > page_size() || bytes > limit - std::min(limit, in_use_)) {
    return nullptr;
  }
  bytes = round_up(std::max<std::size_t>(bytes, 1), cache_line);
  alignment = bytes >= 16 * page_size() ? page_size() : std::max(alignment, cache_line);
  auto start = extents_.allocate(bytes, alignment);
  if (!start && grow(bytes + alignment)) start = extents_.allocate(bytes, alignment);
  if (!start) return nullptr;
  const HeapRef ref{*start};
  if (!reserve_pages(file_, table_[segment_of(ref)].file_offset + offset_of(ref), bytes)) {
    extents_.free(*start);
    return nullptr;
  }
  in_use_ += bytes;
  peak_ = std::max(peak_, in_use_);
  return pointer_of(ref);
}

bool Heap::grow(std::size_t bytes) {
  const std::size_t index = segments_.load(std::memory_order_relaxed);
  if (index == table_.size()) return false;
  const std::size_t needed = round_up(bytes, smallest_segment);
  // Half as much again as there is; under a limit on address space, just what is needed.
  for (const std::size_t size :
       {std::max(needed, round_up(file_size_ / 2, smallest_segment)), needed}) {
    if (!resize_file(file_, file_size_ + size)) continue;
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_,
                        static_cast<off_t>(file_size_));
    if (memory == MAP_FAILED) continue;
    table_[index] = {file_size_, size};
    mappings_[index] = {static_cast<std::byte*>(memory), size};
    file_size_ += size;
    extents_.add(static_cast<std::uint64_t>(start_of_segment(index)), size);
    // Release pairs with the acquire in ref_of, which takes no lock.
    segments_.store(index + 1, std::memory_order_release);
    return true;
  }
  return false;
}

bool Heap::free(void* memory) {
  const HeapRef ref = ref_of(memory);
  if (ref == HeapRef::none) return false;
  const std::scoped_lock lock{mutex_};
  if (in_child_) return true;
  in_use_ -= extents_.free(static_cast<std::uint64_t>(ref));
  if (peak_ - in_use_ > retained) return_free_pages();
  return true;
}

void Heap::return_free_pages() {
  peak_ = in_use_;
  for (const auto& [start, size] : extents_.free_ranges()) {
    const std::uint64_t first = round_up(start, page_size());
    const std::uint64_t end = (start + size) & ~(page_size() - 1);
    // Open MPI and UCX watch madvise, and drop their registrations of these pages first. The
    // kernel takes the pages out of every peer's mapping.
    if (first < end) madvise(pointer_of(HeapRef{first}), end - first, MADV_REMOVE);
  }
}

std::byte* Heap::pointer_of(HeapRef ref) const {
  return mappings_[segment_of(ref)].data() + offset_of(ref);
}

HeapRef Heap::ref_of(const void* memory, std::size_t bytes) const {
  for (std::size_t index = segments_.load(std::memory_order_acquire); index-- > 0;) {
    const std::size_t offset = address_of(memory) - address_of(mappings_[index].data());
    const std::size_t size = mappings_[index].size();
    if (offset < size && bytes <= size - offset) return start_of_segment(index) + offset;
  }
  return HeapRef::none;
}

void Heap::before_fork() {
  mutex_.lock();
  if (in_child_) return;
  // The parent goes on writing as soon as it has forked, so the copy is made before.
  for (std::size_t index = 0; index < segments_; ++index) {
    snapshots_[index] = mmap(nullptr, mappings_[index].size(), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (snapshots_[index] == MAP_FAILED) continue;
    copy_written_parts(file_, table_[index], mappings_[index].data(),
                       static_cast<std::byte*>(snapshots_[index]));
  }
}

void Heap::after_fork(bool in_child) {
  for (std::size_t index = 0; index < segments_ && !in_child_; ++index) {
    const auto mapping = mappings_[index];
    // The child calls the kernel directly, since libraries' hooks on these calls take locks.
    if (!in_child) {
      if (snapshots_[index] != MAP_FAILED) munmap(snapshots_[index], mapping.size());
    } else if (snapshots_[index] != MAP_FAILED) {
      syscall(SYS_mremap, snapshots_[index], mapping.size(), mapping.size(),
              MREMAP_MAYMOVE | MREMAP_FIXED, mapping.data());
    } else {  // With no room for a copy, the child's stores at least stay its own.
      syscall(SYS_mmap, mapping.data(), mapping.size(), PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file_, table_[index].file_offset);
    }
  }
  in_child_ = in_child_ || in_child;
  mutex_.unlock();
}

}  // namespace godwit::shm
