#include "godwit/net/directory.hpp"

#include <algorithm>
#include <new>
#include <string>
#include <unordered_map>

#include "godwit/mca/message.hpp"
#include "godwit/shm/node.hpp"
#include "open_tree.hpp"

namespace godwit::net {
namespace {

/// What the published locator leads to.
struct Header {
  TreeNode root;
  /// The start of each pool chunk in use. An entry is written once, before any place names it.
  std::array<Locator, Place::most_chunks> chunks;
};

Locator start_of_chunk(Locator piece) {
  if (piece.ref != shm::HeapRef::none) {
    piece.ref = shm::HeapRef{static_cast<std::uint64_t>(piece.ref) - piece.offset};
  }
  piece.offset = 0;
  return piece;
}

class PoolStorage final : public TreeStorage {
 public:
  explicit PoolStorage(ExposedPool& pool)
      : pool_{pool}, header_{new(pool.allocate(sizeof(Header))) Header} {
    header_->chunks[0] = start_of_chunk(locate_header());
  }
  PoolStorage(const PoolStorage&) = delete;
  PoolStorage& operator=(const PoolStorage&) = delete;
  ~PoolStorage() { pool_.free(reinterpret_cast<std::byte*>(header_)); }

  [[nodiscard]] TreeNode& root() const { return header_->root; }
  [[nodiscard]] Locator locate_header() const {
    return pool_.locate(reinterpret_cast<std::byte*>(header_));
  }

  Place allocate(std::size_t bytes) override {
    if (bytes > Place::most_bytes) throw std::bad_alloc{};
    std::byte* piece = pool_.allocate(bytes, cache_line);
    const Locator locator = pool_.locate(piece);
    const std::span known{header_->chunks.data(), chunks_};
    const std::size_t chunk =
        std::ranges::find(known, locator.chunk, &Locator::chunk) - known.begin();
    const Place place{.offset = locator.offset, .chunk = chunk, .bytes = bytes, .present = 1};
    if (place.offset != locator.offset || place.chunk != chunk) {
      pool_.free(piece);
      throw std::bad_alloc{};
    }
    if (chunk == chunks_) {
      header_->chunks[chunks_++] = start_of_chunk(locator);
      order_stores_before_loads();
    }
    return place;
  }
  void free(Place place) override { pool_.free(pointer(place)); }
  [[nodiscard]] std::byte* pointer(Place place) const override {
    return pointer_to(header_->chunks[place.chunk].chunk + place.offset);
  }

 private:
  ExposedPool& pool_;
  Header* header_;
  std::size_t chunks_ = 1;
};

/// What a reader keeps about another process's directory.
struct View {
  struct Chunk {
    const std::byte* mapped = nullptr;
    std::optional<RemoteRef> remote;
  };

  bool by_loads;
  Place root;
  std::vector<Chunk> chunks;

  [[nodiscard]] bool knows(std::size_t chunk) const {
    return chunk < chunks.size() && (chunks[chunk].mapped != nullptr || chunks[chunk].remote);
  }
  void learn(std::size_t chunk, const Locator& start, ExposedPool& pool) {
    if (chunks.size() <= chunk) chunks.resize(chunk + 1);
    if (by_loads) {
      chunks[chunk].mapped = ExposedPool::map(start);
    } else {
      chunks[chunk].remote = pool.reach(start);
    }
  }
  [[nodiscard]] Place place_of_locator(std::size_t chunk) const {
    return {.offset = root.offset + offsetof(Header, chunks) + chunk * sizeof(Locator),
            .bytes = sizeof(Locator)};
  }
};

}  // namespace

struct Directory::State {
  State(const char* published_as, ExposedPool& memory, Channel* link)
      : name{published_as}, pool{memory}, channel{link}, storage{memory} {}

  View& view_of(ProcessId owner) {
    if (const auto known = views.find(owner); known != views.end()) return known->second;
    const bool own = owner == mca::self();
    const std::optional<Locator> header =
        own ? storage.locate_header() : mca::fetch_card<Locator>(owner, name.c_str());
    const bool by_loads = own || shm::reaches(owner);
    if (!header || (!by_loads && channel == nullptr)) {
      mca::fatal(text("Cannot read the directory ", name, " of ", mca::describe(owner),
                      ". Start every rank with the same Godwit components and settings."));
    }
    View view{by_loads, {.offset = header->offset, .bytes = sizeof(TreeNode)}};
    view.learn(0, start_of_chunk(*header), pool);
    return views.emplace(owner, std::move(view)).first->second;
  }

  std::string name;
  ExposedPool& pool;
  Channel* channel;
  PoolStorage storage;
  OpenTree tree{storage, storage.root()};
  std::unordered_map<ProcessId, View> views;
};

Directory::Directory(const char* name, ExposedPool& pool, Channel* channel)
    : state_{std::make_unique<State>(name, pool, channel)} {
  publish_again();
}

void Directory::publish_again() const {
  mca::publish_card(state_->name.c_str(), state_->storage.locate_header());
}

Directory::~Directory() = default;

void Directory::insert(const DirectoryKey& key, Bytes value) { state_->tree.insert(key, value); }

void Directory::erase(const DirectoryKey& key) { state_->tree.erase(key); }

struct Directory::Search::State final : Completion {
  State(Directory::State& home, ProcessId process, const DirectoryKey& key)
      : directory{home}, owner{process}, view{home.view_of(process)}, walk{view.root, key} {}

  void start_read() {
    const Place wanted = walk.wanted();
    reading_locator = !view.knows(wanted.chunk);
    const Place place = reading_locator ? view.place_of_locator(wanted.chunk) : wanted;
    void* buffer = reading_locator ? &locator : walk.buffer();
    const View::Chunk& chunk = view.chunks[place.chunk];
    if (view.by_loads) {
      std::memcpy(buffer, chunk.mapped + place.offset, place.bytes);
      arrived = true;
      return;
    }
    directory.channel->post(
        {Transfer::Kind::get, *chunk.remote + place.offset, buffer, place.bytes, this});
    in_flight = true;
  }

  void use_read() {
    arrived = false;
    if (reading_locator) return view.learn(walk.wanted().chunk, locator, directory.pool);
    walk.examine();
  }

  void complete(Status status) override {
    if (abandoned) {
      delete this;
      return;
    }
    if (status != Status::ok) {
      mca::fatal(text("The network failed while reading from ", mca::describe(owner), "."));
    }
    in_flight = false;
    arrived = true;
  }

  Directory::State& directory;
  ProcessId owner;
  View& view;
  bool in_flight = false;
  bool arrived = false;
  bool abandoned = false;
  bool reading_locator = false;
  Locator locator;
  TreeWalk walk;
};

Directory::Search::Search(Directory& directory, ProcessId owner, const DirectoryKey& key)
    : state_{std::make_unique<State>(*directory.state_, owner, key)} {}

Directory::Search::~Search() {
  // The network still writes to it, so its completion deletes it.
  if (state_->in_flight) state_.release()->abandoned = true;
}

bool Directory::Search::advance() {
  // Enough for several walks. An owner that lost its core in mid-change must not hold the caller.
  constexpr int most_reads = 64;
  for (int reads = 0; reads < most_reads && !state_->in_flight && !state_->walk.over(); ++reads) {
    if (!state_->arrived) state_->start_read();
    if (state_->arrived) state_->use_read();
  }
  return state_->walk.over();
}

const std::optional<DirectoryEntry>& Directory::Search::found() const {
  return state_->walk.found();
}

}  // namespace godwit::net
