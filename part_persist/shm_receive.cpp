#include "errors.hpp"
#include "godwit/shm/node.hpp"
#include "pull.hpp"
#include "stage_choice.hpp"

namespace godwit::part {
namespace {

/// Below this, asking the sender for help costs more than it saves.
constexpr std::size_t least_shared = 32 * KiB;
/// Each look at the flags takes a cache line from a sender that is raising them. So while flags
/// keep coming, the receiver stays away for as long as the rest must take, within these
/// nanoseconds.
constexpr std::uint64_t pause_for_each_flag = 2;
constexpr std::uint64_t longest_pause = 4000;
constexpr std::uint64_t shortest_pause_staged = 30;
constexpr std::uint64_t shortest_pause_direct = 400;  // A copy by the kernel costs a microsecond.
/// With this much ready it calls the kernel even though more is coming.
constexpr std::size_t worth_a_call = 128 * KiB;
constexpr std::size_t bounce_bytes = 64 * KiB;

class ShmReceive final : public Route {
 public:
  ShmReceive(net::PartitionBoard& board, Side& side)
      : side_{side}, sender_{shm::neighbour(side.peer)}, search_{board, side} {}

  Outlet begin(std::uint64_t round) override {
    round_ = round;
    if (block_ != nullptr) begin_matched();
    return {};
  }

  /// Matching before the first start lets a small first round finish at the sender.
  bool prepare() override {
    if (block_ != nullptr || error() != 0) return true;
    if (!search_.find(notice_)) return false;
    auto* block = reinterpret_cast<Block*>(net::ExposedPool::map(notice_.block));
    if (notice_.bytes() != side_.buffer.bytes()) {
      block->reply.verdict.store(Verdict::totals_differ, std::memory_order_release);
      fail(totals_differ(notice_.bytes(), side_.buffer.bytes()));
      return true;
    }
    ledger_ = Ledger{notice_.partitions};
    if (notice_.stage_offset == 0) plan_direct_copies();
    block_ = block;
    block_->reply.verdict.store(Verdict::accepted, std::memory_order_release);
    begin_matched();
    return true;
  }

  Advance advance(bool urgent) override {
    if (block_ == nullptr) [[unlikely]] {
      if (!prepare()) return Advance::idle;
      if (error() != 0) return Advance::done;
    }
    if (!shared_.empty()) return await_helper();
    if (resume_at_ != 0 && !urgent && mca::now() < resume_at_) return Advance::moved;
    resume_at_ = 0;
    __builtin_prefetch(last_line_);
    Range ready = ledger_.next(flags_);
    if (block_->token.load(std::memory_order_acquire) != notice_.token) [[unlikely]] {
      return fail(error_code(Fault::sender_gone));
    }
    if (ready.empty()) return follows_frontier_ ? follow_frontier() : Advance::idle;
    if (more_may_follow(ready)) {
      if (!urgent) return pause(ready);
      // Rather than copy alone what both could copy a moment later.
      if (worth_sharing(ready)) ready = look_again_after_pause(ready);
    }
    return pull(ready);
  }

 private:
  Advance pull(Range ready) {
    for (; !ready.empty(); ready = ledger_.next(flags_, ready.end())) {
      // Only the last range is shared, so this copies a step at a time until that is in sight.
      if (ready.count < ledger_.missing() && worth_sharing(ready)) {
        ready.count =
            std::clamp<std::size_t>(worth_a_call / notice_.partition_bytes, 1, ready.count);
      }
      ledger_.take(ready);
      if (ledger_.missing() == 0 && worth_sharing(ready)) return share(ready);
      const std::size_t from = first_uncopied(ready.first);
      if (!fetch(from, ready.end() * notice_.partition_bytes - from)) return refuse_buffer();
      side_.arrivals.add(ready, notice_.partitions);
      if (ledger_.missing() == 0) return finish();
    }
    return Advance::moved;
  }

  [[nodiscard]] bool worth_sharing(Range range) const {
    return can_share_ && !choice_.staged() && bytes_in(range) >= least_shared;
  }

  [[nodiscard]] std::size_t first_uncopied(std::size_t partition) const {
    const std::size_t start = partition * notice_.partition_bytes;
    return copied_early_ - start < notice_.partition_bytes ? copied_early_ : start;
  }

  /// Copies the first missing partition while MPI_Pready is still staging it.
  Advance follow_frontier() {
    const std::size_t frontier = block_->frontier.load(std::memory_order_acquire);
    const std::size_t from = first_uncopied(ledger_.prefix());
    const std::size_t end = (ledger_.prefix() + 1) * notice_.partition_bytes;
    if (frontier <= from || frontier >= end) return Advance::idle;
    if (!fetch(from, frontier - from)) return refuse_buffer();
    copied_early_ = frontier;
    return Advance::moved;
  }

  void plan_direct_copies() {
    const Buffer& buffer = side_.buffer;
    if (side_.peer == mca::self() || notice_.data.ref != shm::HeapRef::none) {
      data_ = net::ExposedPool::map(notice_.data);
    }
    if (notice_.spare != shm::HeapRef::none) spare_ = sender_.map(notice_.spare);
    if (side_.peer == mca::self() || !buffer.layout.contiguous()) return;
    own_ref_ = shm::heap().ref_of(buffer.at(0), buffer.bytes());
    // A helper that needs the kernel would only hold up a receiver that does not.
    can_share_ = own_ref_ != shm::HeapRef::none || (data_ == nullptr && sender_.copies_directly());
  }

  void begin_matched() {
    const std::byte* slot = reinterpret_cast<std::byte*>(block_) + notice_.slot_offset(round_);
    flags_ = reinterpret_cast<const Flag*>(slot);
    if (notice_.stage_offset != 0) data_ = slot + notice_.stage_offset;
    if (spare_ != nullptr) data_ = choice_.staged() ? spare_ : nullptr;
    follows_frontier_ =
        data_ != nullptr && notice_.stage_offset == 0 && notice_.partition_bytes > stage_step;
    copied_early_ = 0;
    const bool tiny = notice_.stage_offset != 0 && notice_.slot_bytes == line_pair;
    last_line_ = tiny ? data_ + notice_.bytes() - 1 : slot;
    ledger_.begin(static_cast<Flag>(round_));
    seen_end_ = 0;
  }

  [[nodiscard]] std::size_t bytes_in(Range range) const {
    return range.count * notice_.partition_bytes;
  }

  /// The first look of a round always waits, as the rest may be nanoseconds away.
  bool more_may_follow(Range ready) {
    if (ready.count == ledger_.missing()) return false;
    const std::size_t seen_before = std::exchange(seen_end_, ready.end());
    const std::size_t enough = data_ != nullptr ? stage_step : worth_a_call;
    return seen_before == 0 || (ready.end() > seen_before && bytes_in(ready) < enough);
  }

  Advance pause(Range ready) {
    const std::uint64_t rest = (ledger_.missing() - ready.count) * pause_for_each_flag;
    const std::uint64_t shortest = notice_.stage_offset != 0 || choice_.staged()
                                       ? shortest_pause_staged
                                       : shortest_pause_direct;
    resume_at_ = mca::now() + std::clamp(rest, shortest, longest_pause);
    return Advance::moved;
  }

  Range look_again_after_pause(Range ready) {
    for (pause(ready); mca::now() < resume_at_;) {
    }
    return ledger_.next(flags_);
  }

  bool fetch(std::size_t offset, std::size_t bytes) {
    if (spare_ == nullptr) return copy_in(offset, bytes);
    const std::uint64_t start = mca::now();
    const bool copied = copy_in(offset, bytes);
    choice_.record(bytes, mca::now() - start);
    return copied;
  }

  bool copy_in(std::size_t offset, std::size_t bytes) {
    const Buffer& buffer = side_.buffer;
    if (data_ != nullptr) {
      buffer.write(offset, data_ + offset, bytes);
      return true;
    }
    if (buffer.layout.contiguous()) {
      return sender_.read(buffer.at(offset), notice_.data.chunk + offset, bytes);
    }
    // The kernel is slow on many small pieces. The component's lock guards this.
    static std::array<std::byte, bounce_bytes> bounce;
    for (const std::size_t end = offset + bytes; offset < end; offset += bounce_bytes) {
      const std::size_t part = std::min(bounce_bytes, end - offset);
      if (!sender_.read(bounce.data(), notice_.data.chunk + offset, part)) return false;
      buffer.write(offset, bounce.data(), part);
    }
    return true;
  }

  /// Every partition is ready, so the sender is probably waiting. If it is not, this copies all.
  Advance share(Range range) {
    Invitation& invitation = block_->invitation;
    const std::size_t start = range.first * notice_.partition_bytes;
    const std::size_t bytes = bytes_in(range);
    invitation.offset = start;
    invitation.buffer = address_of(side_.buffer.at(0));
    invitation.ref = own_ref_;
    const std::size_t pieces = bytes <= MiB ? 2 : 8;
    std::construct_at(&invitation.copy, bytes, round_up(bytes / pieces + 1, cache_line));
    invitation.round.store(round_, std::memory_order_release);
    shared_ = range;
    invitation.copy.work(end_for(mca::self(), side_.peer), [&](std::size_t at, std::size_t part) {
      if (!fetch(start + at, part)) invitation.failed.store(true, std::memory_order_relaxed);
    });
    return await_helper();
  }

  Advance await_helper() {
    if (!block_->invitation.copy.complete()) return Advance::idle;
    const Range range = std::exchange(shared_, {});
    if (block_->invitation.failed.load(std::memory_order_relaxed)) return refuse_buffer();
    side_.arrivals.add(range, notice_.partitions);
    return finish();
  }

  Advance finish() {
    if (follows_frontier_) block_->frontier.store(0, std::memory_order_relaxed);
    if (spare_ != nullptr) {
      choice_.end_round();
      block_->reply.wants_spare.store(choice_.staged(), std::memory_order_relaxed);
    }
    block_->reply.consumed.store(static_cast<Flag>(round_), std::memory_order_release);
    return Advance::done;
  }

  Advance refuse_buffer() {
    block_->reply.verdict.store(Verdict::bad_buffer, std::memory_order_release);
    return fail(error_code(Fault::bad_buffer));
  }

  Side& side_;
  shm::Neighbour& sender_;
  Block* block_ = nullptr;
  const Flag* flags_ = nullptr;
  const std::byte* data_ = nullptr;       // Null if only the kernel can read it.
  const std::byte* last_line_ = nullptr;  // Of tiny data, which is fetched along with its flags.
  std::uint64_t round_ = 0;
  std::uint64_t resume_at_ = 0;
  std::size_t seen_end_ = 0;
  const std::byte* spare_ = nullptr;
  StageChoice choice_;
  bool follows_frontier_ = false;
  std::size_t copied_early_ = 0;  // How far, within a partition that is not ready yet.
  Range shared_;
  bool can_share_ = false;
  shm::HeapRef own_ref_ = shm::HeapRef::none;
  Ledger ledger_;
  Notice notice_{};
  NoticeSearch search_;
};

}  // namespace

std::unique_ptr<Route> make_shm_receive(net::PartitionBoard& board, Side& side) {
  return std::make_unique<ShmReceive>(board, side);
}

}  // namespace godwit::part
