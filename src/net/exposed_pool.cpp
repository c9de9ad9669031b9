#include "godwit/net/exposed_pool.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <new>
#include <vector>

#include "godwit/shm/node.hpp"

namespace godwit::net {
namespace {

constexpr std::size_t first_chunk_size = 64 * KiB;

/// Ordinary memory serves where the system has no shared memory, and so no neighbour either.
struct ReleaseChunk {
  bool shareable;
  void operator()(std::byte* memory) const {
    if (shareable) {
      shm::heap().free(memory);
    } else {
      std::free(memory);
    }
  }
};

struct Chunk {
  std::unique_ptr<std::byte, ReleaseChunk> memory;
  std::size_t size;
  shm::HeapRef ref;
  std::unique_ptr<Registration> registration;  // After the memory, so that it ends first.
};

}  // namespace

struct ExposedPool::State {
  Channel* channel;
  bool shareable = shm::open_node();
  std::vector<Chunk> chunks;
  std::size_t capacity = 0;
  ExtentAllocator extents;
  std::map<std::pair<ProcessId, Address>, std::unique_ptr<RemoteMemory>> imported;

  /// At least doubles the pool, so that chunks stay few.
  void grow(std::size_t bytes) {
    const std::size_t page = page_size();
    const std::size_t size = round_up(std::max({bytes, capacity, first_chunk_size}), page);
    // The spare page keeps two chunks from touching, and so a piece from spanning both.
    std::byte* memory = shareable ? shm::heap().allocate_state(size + page, page)
                                  : static_cast<std::byte*>(std::aligned_alloc(page, size + page));
    if (memory == nullptr) throw std::bad_alloc{};
    Chunk chunk{.memory = {memory, ReleaseChunk{shareable}},
                .size = size,
                .ref = shareable ? shm::heap().ref_of(memory) : shm::HeapRef::none};
    if (channel != nullptr) {
      chunk.registration = channel->expose(memory, size);
      if (!chunk.registration) throw std::bad_alloc{};
    }
    chunks.push_back(std::move(chunk));
    extents.add(address_of(memory), size);
    capacity += size;
  }
};

ExposedPool::ExposedPool(Channel* channel) : state_{new State{.channel = channel}} {}

ExposedPool::~ExposedPool() = default;

std::byte* ExposedPool::allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > SIZE_MAX / 4) throw std::bad_alloc{};
  // Whole units of alignment, so that a piece shares no cache line that it asked to have alone.
  const std::size_t size = round_up(std::max<std::size_t>(bytes, 1), alignment);
  std::optional<Address> start = state_->extents.allocate(size, alignment);
  if (!start) {
    state_->grow(size + alignment);
    start = state_->extents.allocate(size, alignment);
  }
  if (!start) throw std::bad_alloc{};
  std::memset(pointer_to(*start), 0, bytes);
  return pointer_to(*start);
}

void ExposedPool::free(std::byte* piece) { state_->extents.free(address_of(piece)); }

Locator ExposedPool::locate(const std::byte* piece) const {
  const Chunk& chunk = *std::ranges::find_if(state_->chunks, [piece](const Chunk& candidate) {
    return address_of(piece) - address_of(candidate.memory.get()) < candidate.size;
  });
  const std::size_t offset = piece - chunk.memory.get();
  Locator locator{.owner = mca::self(),
                  .ref = state_->shareable ? chunk.ref + offset : shm::HeapRef::none,
                  .chunk = address_of(chunk.memory.get()),
                  .offset = offset};
  if (chunk.registration) {
    const Bytes key = chunk.registration->key();
    locator.key_size = key.size();
    std::ranges::copy(key, locator.key.begin());
  }
  return locator;
}

std::byte* ExposedPool::map(const Locator& piece) {
  if (piece.owner == mca::self()) return pointer_to(piece.chunk + piece.offset);
  std::byte* mapped = shm::neighbour(piece.owner).map(piece.ref);
  if (mapped == nullptr) throw std::bad_alloc{};
  return mapped;
}

RemoteRef ExposedPool::reach(const Locator& piece) {
  std::unique_ptr<RemoteMemory>& memory = state_->imported[{piece.owner, piece.chunk}];
  if (!memory) {
    Channel& channel = *state_->channel;
    memory = channel.import(channel.endpoint(piece.owner), piece.chunk,
                            Bytes{piece.key}.first(piece.key_size));
    if (!memory) throw std::bad_alloc{};
  }
  return memory->at(piece.offset);
}

}  // namespace godwit::net
