#include "route.hpp"

#include "engine.hpp"
#include "godwit/core/request.hpp"

namespace godwit::rma {

void finish(Request* request, Status status) {
  if (request == nullptr) return;
  request->req_status.MPI_ERROR = to_mpi(status);
  request->finish();
}

void ResultQueue::push(const Operation& operation, Request* request) {
  const Buffer& result = operation.result;
  auto scattered =
      result.layout.contiguous()
          ? nullptr
          : std::make_unique<Scattered>(Scattered{result.cursor(), LayoutHold{result.layout}});
  entries_.push_back({pointer_to(result.low()), operation.bytes, request, std::move(scattered)});
}

void ResultQueue::deliver(const std::byte* results, std::size_t bytes, Status status) {
  while (bytes > 0) {
    Entry& entry = entries_.front();
    const std::size_t part = std::min(bytes, entry.left);
    if (entry.scattered != nullptr) {
      unpack(entry.scattered->cursor, results, part);
    } else {
      copy_bytes(entry.next, results, part);
      entry.next += part;
    }
    if (status != Status::ok) entry.status = status;
    results += part;
    bytes -= part;
    entry.left -= part;
    if (entry.left > 0) return;
    finish(entry.request, entry.status);
    entries_.pop_front();
  }
}

void Route::wake() {
  engine_.keep_advancing(*this);
  awake = true;
}

}  // namespace godwit::rma
