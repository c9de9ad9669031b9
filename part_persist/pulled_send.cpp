#include <deque>
#include <random>

#include "errors.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/shm/node.hpp"
#include "pull.hpp"

namespace godwit::part {
namespace {

/// A block whose request is gone, while the receiver still has rounds to read from it.
struct Lingering {
  Block* block;
  Flag last_round;
};
std::deque<Lingering> lingering;

bool refused(Verdict verdict) { return verdict > Verdict::accepted; }

void free_or_keep(net::ExposedPool& pool, Lingering old) {
  // Acquire pairs with the receiver's release, which follows its last look at the block.
  const Reply& reply = old.block->reply;
  if (reply.consumed.load(std::memory_order_acquire) != old.last_round &&
      !refused(reply.verdict.load(std::memory_order_acquire))) {
    lingering.push_back(old);
    return;
  }
  old.block->token.store(0, std::memory_order_relaxed);
  order_stores_before_loads();
  pool.free(reinterpret_cast<std::byte*>(old.block));
}

/// Looks at more blocks than one request can add, so that the list stays short.
void reap_some(net::ExposedPool& pool) {
  for (std::size_t looks = std::min<std::size_t>(lingering.size(), 4); looks > 0; --looks) {
    const Lingering oldest = lingering.front();
    lingering.pop_front();
    free_or_keep(pool, oldest);
  }
}

std::uint64_t new_token() {
  static std::uint64_t last = std::uint64_t{std::random_device{}()} << 32;
  return ++last;
}

/// Room for a packed copy of a large buffer: shareable if that is to be had.
struct ReleasePacked {
  void operator()(std::byte* memory) const {
    if (!shm::heap().free(memory)) delete[] memory;
  }
};

class PulledSend final : public Route {
 public:
  PulledSend(net::PartitionBoard& board, Side& side)
      : board_{board},
        side_{side},
        neighbour_{board.channel ? nullptr : &shm::neighbour(side.peer)},
        notice_{.token = new_token(),
                .partitions = side.buffer.partitions,
                .partition_bytes = side.buffer.partition_bytes,
                .slots = 1,
                .slot_bytes = flag_bytes(side.buffer.partitions)} {
    if (side.buffer.bytes() <= settings.stage_limit.value()) {
      plan_stage();
    } else if (!offer_in_place()) {
      offer_packed();
    } else {
      offer_spare();
    }
    notice_.slot_bytes = round_up(notice_.slot_bytes, line_pair);
    if (neighbour_ != nullptr) reap_some(board.pool);
    std::byte* piece = board.pool.allocate(sizeof(Block) + notice_.slots * notice_.slot_bytes);
    block_ = new (piece) Block{.token = notice_.token};
    notice_.block = board.pool.locate(piece);
  }

  ~PulledSend() override {
    withdraw_notice();
    free_or_keep(board_.pool, {block_, static_cast<Flag>(round_)});
  }

  Outlet begin(std::uint64_t round) override {
    if (round == 1) {
      board_.directory.insert(key_of(side_.match, side_.peer), bytes_of(notice_));
      posted_ = true;
    }
    round_ = round;
    std::byte* slot = slot_for(round);
    auto* flags = reinterpret_cast<Flag*>(slot);
    if (notice_.stage_offset != 0) return {flags, slot + notice_.stage_offset};
    const bool in_place = notice_.spare != shm::HeapRef::none &&
                          !block_->reply.wants_spare.load(std::memory_order_relaxed);
    return {flags, in_place ? nullptr : packed_.get(), &block_->frontier};
  }

  /// MPI_Pready cannot wait, so a round is over only when the next one's slot is free. The reply
  /// is read only when needed, which leaves its cache line with the receiver.
  Advance advance(bool /*urgent*/) override {
    if (!posted_ && next_slot_is_free()) return finish();
    // Acquire pairs with the receiver's release, which follows its last read of that round's data.
    consumed_ = block_->reply.consumed.load(std::memory_order_acquire);
    const Verdict verdict = block_->reply.verdict.load(std::memory_order_acquire);
    if (verdict == Verdict::none && consumed_ == 0 && posted_) return Advance::idle;
    withdraw_notice();
    if (verdict == Verdict::totals_differ) {
      return fail(error_code(Fault::totals_differ, text(notice_.bytes(), " bytes to send")));
    }
    if (verdict == Verdict::bad_buffer) return fail(error_code(Fault::bad_buffer));
    return next_slot_is_free() ? finish() : help();
  }

 private:
  /// Spare slots let a send finish before it is read. Over RDMA it has none, since the memory must
  /// stay registered for as long as it may be read, and the sender may finalize.
  void plan_stage() {
    const std::size_t bytes = notice_.bytes();
    // Tiny data shares the cache line of its flags.
    notice_.stage_offset =
        bytes < cache_line * 2 ? notice_.slot_bytes : round_up(notice_.slot_bytes, line_pair);
    notice_.slot_bytes = notice_.stage_offset + bytes;
    if (neighbour_ != nullptr) notice_.slots = notice_.slot_bytes <= KiB ? 8 : 2;
  }

  bool offer_in_place() {
    if (!side_.buffer.layout.contiguous() || !offer(side_.buffer.at(0))) return false;
    return neighbour_ == nullptr || notice_.data.ref != shm::HeapRef::none ||
           neighbour_->copies_directly() || side_.peer == mca::self();
  }

  void offer_packed() {
    std::byte* shareable = neighbour_ != nullptr ? shm::heap().allocate(notice_.bytes()) : nullptr;
    packed_.reset(shareable != nullptr ? shareable : new std::byte[notice_.bytes()]);
    if (!offer(packed_.get())) throw RouteError{error_code(Fault::cannot_register)};
  }

  /// Its pages cost nothing until the receiver asks for it.
  void offer_spare() {
    // With shorter partitions the calls take longer than the copy, and would only get slower.
    constexpr std::size_t shortest_partition = 128;
    const bool by_kernel = neighbour_ != nullptr && notice_.data.ref == shm::HeapRef::none &&
                           side_.peer != mca::self();
    if (!by_kernel || notice_.partition_bytes < shortest_partition ||
        notice_.bytes() > settings.adaptive_limit.value()) {
      return;
    }
    packed_.reset(shm::heap().allocate(notice_.bytes(), line_pair));
    if (packed_) notice_.spare = shm::heap().ref_of(packed_.get());
  }

  bool offer(std::byte* data) {
    notice_.data = {.owner = mca::self(),
                    .ref = shm::heap().ref_of(data, notice_.bytes()),
                    .chunk = address_of(data)};
    if (neighbour_ != nullptr) return true;
    registration_ = board_.channel->expose(data, notice_.bytes());
    if (!registration_) return false;
    notice_.data.key_size = registration_->key().size();
    std::ranges::copy(registration_->key(), notice_.data.key.begin());
    return true;
  }

  void withdraw_notice() {
    if (posted_) board_.directory.erase(key_of(side_.match, side_.peer));
    posted_ = false;
  }

  [[nodiscard]] bool next_slot_is_free() const {
    return static_cast<Flag>(round_ - consumed_) < notice_.slots;
  }

  [[nodiscard]] std::byte* slot_for(std::uint64_t round) const {
    return reinterpret_cast<std::byte*>(block_) + notice_.slot_offset(round);
  }

  /// Takes the next stage's lines back from the receiver's cache all at once, which MPI_Pready
  /// would do one after another.
  Advance finish() {
    if (neighbour_ == nullptr || notice_.stage_offset < line_pair) return Advance::done;
    if (std::exchange(finished_, round_) == round_) return Advance::done;
    for (std::size_t at = notice_.stage_offset; at < notice_.slot_bytes; at += cache_line) {
      prefetch_for_writing(slot_for(round_ + 1) + at);
    }
    return Advance::done;
  }

  Advance help() {
    Invitation& invitation = block_->invitation;
    // Acquire pairs with the receiver's release, after it has filled in the invitation.
    if (helped_ == round_ || invitation.round.load(std::memory_order_acquire) != round_) {
      return Advance::idle;
    }
    helped_ = round_;
    const std::size_t start = invitation.offset;
    const Address buffer = invitation.buffer;
    std::byte* mapped =
        invitation.ref == shm::HeapRef::none ? nullptr : neighbour_->map(invitation.ref);
    invitation.copy.work(end_for(mca::self(), side_.peer), [&](std::size_t at, std::size_t bytes) {
      const std::byte* from = pointer_to(notice_.data.chunk + start + at);
      if (mapped != nullptr) {
        std::memcpy(mapped + start + at, from, bytes);
      } else if (!neighbour_->write(buffer + start + at, from, bytes)) {
        invitation.failed.store(true, std::memory_order_relaxed);
      }
    });
    return Advance::moved;
  }

  net::PartitionBoard& board_;
  Side& side_;
  shm::Neighbour* neighbour_;  // Null over RDMA.
  Block* block_ = nullptr;
  std::uint64_t round_ = 0;
  std::uint64_t helped_ = 0;
  std::uint64_t finished_ = 0;
  Flag consumed_ = 0;
  bool posted_ = false;
  Notice notice_;
  std::unique_ptr<std::byte, ReleasePacked> packed_;
  std::unique_ptr<Registration> registration_;
};

}  // namespace

/// A notice holds its communicator, so no other one can have the same context meanwhile. PMIx
/// hands out the first word of a context as a 32-bit number.
net::DirectoryKey key_of(const Match& match, ProcessId receiver) {
  return {match.context[1], static_cast<std::uint64_t>(receiver) << 32 | match.tag,
          match.context[0] << 32 | match.sequence};
}

bool NoticeSearch::find(Notice& notice) {
  const net::DirectoryKey key = key_of(side_.match, mca::self());
  if (!search_) search_.emplace(board_.directory, side_.peer, key);
  if (!search_->advance()) return false;
  const bool found = search_->found() && search_->found()->key == key;
  if (found) notice = load<Notice>(search_->found()->value.data());
  search_.reset();
  return found;
}

std::unique_ptr<Route> make_pulled_send(net::PartitionBoard& board, Side& side) {
  return std::make_unique<PulledSend>(board, side);
}

}  // namespace godwit::part
