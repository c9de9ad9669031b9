#include "errors.hpp"
#include "pull.hpp"

namespace godwit::part {
namespace {

using Kind = net::Transfer::Kind;

constexpr std::size_t most_ranges_at_once = 64;
constexpr std::uint64_t longest_pause_nanoseconds = 100'000;

/// Reads the flags, then the data that they cover, and at the end of the round writes the reply.
/// Transfers are not ordered, so each step begins when the last one is complete.
class RdmaReceive final : public Route, private net::Completion {
 public:
  RdmaReceive(net::PartitionBoard& board, Side& side)
      : board_{board}, side_{side}, search_{board, side} {}

  Outlet begin(std::uint64_t round) override {
    round_ = static_cast<Flag>(round);
    ledger_.begin(round_);
    waiting_since_ = mca::now();
    resume_at_ = 0;
    return {};
  }

  Advance advance(bool /*urgent*/) override {
    if (in_flight_ > 0) return Advance::idle;
    if (network_failed_) return fail(error_code(Fault::network_failed));
    switch (std::exchange(step_, Step::none)) {
      case Step::none:
        if (mca::now() < resume_at_) return Advance::idle;
        return block_ ? read_flags() : match();
      case Step::flags:
        if (token_ != notice_.token) return fail(error_code(Fault::sender_gone));
        return read_data() ? Advance::moved : pause();
      case Step::data: return accept_data();
      case Step::refusal: return fail(totals_differ(notice_.bytes(), side_.buffer.bytes()));
      case Step::reply: break;
    }
    return Advance::done;
  }

 private:
  enum class Step : std::uint8_t { none, flags, data, reply, refusal };

  void complete(Status status) override {
    --in_flight_;
    if (status != Status::ok) network_failed_ = true;
  }

  void post(Step step, Kind kind, RemoteRef remote, void* local, std::size_t bytes) {
    step_ = step;
    if (bytes == 0) return;
    board_.channel->post({kind, remote, local, bytes, this});
    ++in_flight_;
  }

  /// Waits an eighth as long again: a long wait loads the network little, and is little longer.
  Advance pause() {
    const std::uint64_t now = mca::now();
    resume_at_ = now + std::min((now - waiting_since_) / 8, longest_pause_nanoseconds);
    return Advance::idle;
  }

  Advance match() {
    if (!search_.find(notice_)) return search_.waiting_for_network() ? Advance::idle : pause();
    block_ = board_.pool.reach(notice_.block);
    if (notice_.bytes() != side_.buffer.bytes()) {
      post(Step::refusal, Kind::put, reply() + offsetof(Reply, verdict), &refusal_, 1);
      return Advance::moved;
    }
    ledger_ = Ledger{notice_.partitions};
    ledger_.begin(round_);
    flags_.resize(flag_bytes(notice_.partitions));
    if (notice_.stage_offset == 0) {
      const net::Locator& data = notice_.data;
      data_ = board_.channel->import(board_.channel->endpoint(side_.peer), data.chunk,
                                     std::span{data.key}.first(data.key_size));
      if (!data_) throw std::bad_alloc{};
    }
    return read_flags();
  }

  [[nodiscard]] RemoteRef reply() const { return *block_ + offsetof(Block, reply); }
  [[nodiscard]] RemoteRef slot() const { return *block_ + notice_.slot_offset(0); }

  Advance read_flags() {
    const std::size_t first = ledger_.prefix();
    post(Step::flags, Kind::get, *block_ + offsetof(Block, token), &token_, sizeof token_);
    post(Step::flags, Kind::get, slot() + first, &flags_[first], notice_.partitions - first);
    return Advance::moved;
  }

  /// Returns false if the flags last read show nothing new.
  bool read_data() {
    batch_.clear();
    std::size_t bytes = 0;
    for (Range ready = ledger_.next(flags_.data());
         !ready.empty() && batch_.size() < most_ranges_at_once;
         ready = ledger_.next(flags_.data(), ready.end())) {
      ledger_.take(ready);
      batch_.push_back(ready);
      bytes += ready.count * notice_.partition_bytes;
    }
    const bool in_place = side_.buffer.layout.contiguous();
    if (!in_place && bounce_.size() < bytes) bounce_.resize(bytes);
    const RemoteRef data = data_ ? data_->at(0) : slot() + notice_.stage_offset;
    for_each_in_batch([&](Range, std::size_t offset, std::size_t size, std::size_t packed) {
      post(Step::data, Kind::get, data + offset,
           in_place ? side_.buffer.at(offset) : bounce_.data() + packed, size);
    });
    return !batch_.empty();
  }

  Advance accept_data() {
    for_each_in_batch([&](Range range, std::size_t offset, std::size_t size, std::size_t packed) {
      if (!bounce_.empty()) side_.buffer.write(offset, bounce_.data() + packed, size);
      side_.arrivals.add(range, notice_.partitions);
    });
    waiting_since_ = mca::now();
    if (ledger_.missing() > 0) return read_data() ? Advance::moved : read_flags();
    post(Step::reply, Kind::put, reply() + offsetof(Reply, consumed), &round_, sizeof round_);
    return Advance::moved;
  }

  /// Gives each range with its offset and size, and its offset among the batch's bytes.
  template <class Visit>
  void for_each_in_batch(Visit visit) {
    std::size_t packed = 0;
    for (const Range range : batch_) {
      const std::size_t size = range.count * notice_.partition_bytes;
      visit(range, range.first * notice_.partition_bytes, size, packed);
      packed += size;
    }
  }

  net::PartitionBoard& board_;
  Side& side_;
  Step step_ = Step::none;
  Flag round_ = 0;
  Verdict refusal_ = Verdict::totals_differ;
  bool network_failed_ = false;
  std::size_t in_flight_ = 0;
  std::uint64_t waiting_since_ = 0;
  std::uint64_t resume_at_ = 0;
  std::uint64_t token_ = 0;
  std::optional<RemoteRef> block_;
  std::unique_ptr<RemoteMemory> data_;  // Null if the data is in the block.
  std::vector<Flag> flags_;             // As last read.
  std::vector<Range> batch_;
  std::vector<std::byte> bounce_;  // Only for a buffer with gaps.
  Ledger ledger_;
  Notice notice_{};
  NoticeSearch search_;
};

}  // namespace

std::unique_ptr<Route> make_rdma_receive(net::PartitionBoard& board, Side& side) {
  return std::make_unique<RdmaReceive>(board, side);
}

}  // namespace godwit::part
