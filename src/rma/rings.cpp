#include "rings.hpp"

#include "godwit/mca/message.hpp"
#include "godwit/mca/threads.hpp"

namespace godwit::rma {
namespace {

/// As many as a ring can hold, so that one turn sees all that were there when it began.
constexpr int most_records = shm::Ring::largest_capacity / cache_line;

void join(Assist& assist, shm::Neighbour& origin) {
  std::byte* mapped =
      assist.origin_ref == shm::HeapRef::none ? nullptr : origin.map(assist.origin_ref);
  if (mapped == nullptr && !origin.copies_directly()) return;
  assist.copy.work(shm::SharedCopy::End::back, [&](std::size_t offset, std::size_t bytes) {
    std::byte* own = pointer_to(assist.target + offset);
    if (mapped != nullptr) {
      copy_bytes(assist.put ? own : mapped + offset, assist.put ? mapped + offset : own, bytes);
    } else if (!(assist.put ? origin.read(own, assist.origin + offset, bytes)
                            : origin.write(assist.origin + offset, own, bytes))) {
      lost(origin);
    }
  });
}

bool write(shm::RingWriter& writer, const Signal& signal) {
  std::byte* record = writer.reserve(sizeof signal);
  if (record == nullptr) return false;
  store(record, signal);
  writer.publish(sizeof signal);
  return true;
}

}  // namespace

void lost(const shm::Neighbour& neighbour) {
  mca::fatal(text("cannot reach the memory of ", mca::describe(neighbour.process()),
                  ": it has ended, or this rank has no descriptor left (ulimit -n)"));
}

shm::RingWriter& Rings::command_writer(ProcessId to) {
  if (const auto known = command_writers_.find(to); known != command_writers_.end())
    return known->second;
  return command_writers_.try_emplace(to, shm::neighbour(to).connect(command_lane_)).first->second;
}

void Rings::accept_origins() {
  while (command_inbox_.pending()) {
    const shm::Ring ring = command_inbox_.accept();
    origins_.push_back({shm::RingReader{ring}, &shm::neighbour(ring.control->writer)});
  }
}

int Rings::serve(Origin& origin, ReadingTurn& turn, RangeLocks& locks) {
  return turn.perform_records(most_records, [&](RingBatch& batch) {
    if (batch.command_bytes == RingBatch::assist) {
      return join(*reinterpret_cast<Assist*>(batch.body()), *origin.neighbour);
    }
    for (BatchReader commands = batch.reader(); !commands.done();) commands.perform_next(locks);
  });
}

int Rings::serve(RangeLocks& locks) {
  if (command_inbox_.pending()) accept_origins();
  int served = 0;
  for (Origin& origin : origins_) {
    // Only a hint: the turn settles where reading goes on.
    const shm::Ring& ring = origin.reader.ring();
    if (!ring.holds_record(ring.control->read.load(std::memory_order_relaxed))) continue;
    if (ReadingTurn turn{origin.reader}; turn.held()) served += serve(origin, turn, locks);
  }
  return served;
}

void Rings::serve_all(RangeLocks& locks) {
  accept_origins();
  for (Origin& origin : origins_) {
    for (mca::Backoff backoff;; backoff.pause()) {
      if (ReadingTurn turn{origin.reader}; turn.held()) {
        serve(origin, turn, locks);
        break;
      }
    }
  }
}

Rings::Outbox& Rings::outbox(ProcessId to) {
  if (const auto known = outboxes_.find(to); known != outboxes_.end()) return known->second;
  return outboxes_.try_emplace(to, shm::RingWriter{shm::neighbour(to).connect(signal_lane_)})
      .first->second;
}

void Rings::send(Outbox& outbox, const Signal& signal) {
  if (outbox.waiting.empty()) {
    if (write(outbox.writer, signal)) return;
    backlogged_.push_back(&outbox);
  }
  outbox.waiting.push_back(signal);
}

void Rings::send_backlog() {
  std::erase_if(backlogged_, [](Outbox* outbox) {
    while (!outbox->waiting.empty() && write(outbox->writer, outbox->waiting.front())) {
      outbox->waiting.pop_front();
    }
    return outbox->waiting.empty();
  });
}

}  // namespace godwit::rma
