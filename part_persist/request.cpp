#include "request.hpp"

#include "errors.hpp"
#include "godwit/core/datatype.hpp"
#include "godwit/mca/component.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/progress.hpp"
#include "godwit/net/partition_board.hpp"

namespace godwit::part {
namespace {

Buffer buffer_of(const Arguments& arguments) {
  const Layout layout = layout_of(*arguments.type, arguments.partitions * arguments.count);
  return {address_of(arguments.buffer), layout, arguments.partitions,
          layout.bytes / arguments.partitions};
}

ProcessId peer_of(const Arguments& arguments) {
  if (arguments.rank == MPI_PROC_NULL) return {};
  return mca::id_of(*arguments.comm->c_remote_group, arguments.rank);
}

ompi_communicator_t* retained(ompi_communicator_t* comm) {
  OBJ_RETAIN(comm);
  return comm;
}

}  // namespace

PartRequest::PartRequest(const Arguments& arguments, void (*recycle)(Request&))
    : Request{OMPI_REQUEST_PART, recycle},
      marks_(arguments.is_send ? flag_bytes(arguments.partitions) : 0),
      side_{.buffer = buffer_of(arguments),
            .peer = peer_of(arguments),
            .arrivals = Arrivals{arguments.is_send ? 0 : arguments.partitions}},
      is_send_{arguments.is_send},
      path_{arguments.rank == MPI_PROC_NULL ? Path::nowhere : path_to(side_.peer)},
      rank_{arguments.rank},
      tag_{arguments.tag},
      layout_hold_{side_.buffer.layout},
      comm_{retained(arguments.comm)},
      context_{context_of(*comm_)} {
  req_mpi_object.comm = comm_.get();
  req_status = ompi_status_empty;
  const std::scoped_lock lock{net::partition_lock};
  route_ = context_->make_route(path_, is_send_, rank_, tag_, side_);
}

PartRequest::~PartRequest() {
  const std::scoped_lock lock{net::partition_lock};
  route_.reset();
}

template <class Call>
void PartRequest::call_route(Call call) noexcept {
  if (route_->error() != 0) [[unlikely]] {
    return;
  }
  const int error = mca::guarded([&] {
    try {
      call();
    } catch (const RouteError& failure) {
      return failure.code;
    }
    return 0;
  });
  if (error != 0) route_->fail(error);
}

void PartRequest::start() noexcept {
  begin();
  outlet_ = {};
  call_route([this] { outlet_ = route_->begin(++round_); });
  if (!is_send_) return side_.arrivals.begin();
  std::ranges::fill(marks_, 0);
  // Nothing is awaited from a send that goes nowhere, or that could not start.
  const bool usable = outlet_.flags != nullptr;
  marked_prefix_ = usable && path_ != Path::nowhere ? 0 : side_.buffer.partitions;
  const std::size_t each = side_.buffer.partition_bytes;
  const bool sends_at_once = path_ == Path::messages && each > inline_limit;
  const bool stages_in_steps = outlet_.stage != nullptr && each > stage_step;
  plain_partitions_ = usable && !sends_at_once && !stages_in_steps ? side_.buffer.partitions : 0;
}

Advance PartRequest::advance(bool urgent) noexcept {
  Advance outcome = Advance::done;
  call_route([&] { outcome = route_->advance(urgent); });
  if (outcome != Advance::done) return outcome;
  const std::size_t partitions = side_.buffer.partitions;
  if (is_send_ && marked_prefix_ < partitions) {
    marked_prefix_ = first_unready(marks_.data(), marked, marked_prefix_, partitions);
    if (marked_prefix_ < partitions) return Advance::idle;
  }
  req_status.MPI_ERROR = route_->error();
  req_status.MPI_SOURCE = is_send_ ? comm_->c_my_rank : rank_;
  if (path_ == Path::nowhere) {
    req_status.MPI_SOURCE = MPI_PROC_NULL;
  } else {
    req_status.MPI_TAG = tag_;
    req_status._ucount = route_->error() == 0 ? side_.buffer.bytes() : 0;
  }
  return Advance::done;
}

bool PartRequest::prepare() noexcept {
  bool prepared = true;
  call_route([&] { prepared = route_->prepare(); });
  return prepared;
}

bool PartRequest::has_arrived(std::size_t first, std::size_t last) const {
  for (std::size_t partition = first; partition <= last; ++partition) {
    if (!side_.arrivals.has(partition)) return false;
  }
  return true;
}

int PartRequest::stage_and_mark(std::size_t partition) noexcept {
  const std::size_t each = side_.buffer.partition_bytes;
  side_.buffer.read(partition * each, outlet_.stage + partition * each, each);
  mark(partition);
  return MPI_SUCCESS;
}

int PartRequest::mark_any_ready(std::size_t first, std::size_t last) noexcept {
  if (const int error = mca::guarded([&] { return check_ready(first, last); }); error != 0) {
    return error;
  }
  const std::size_t each = side_.buffer.partition_bytes;
  const bool worth_a_message = path_ == Path::messages && (last - first + 1) * each > inline_limit;
  const std::size_t at_once = each == 0 ? last + 1 : std::max<std::size_t>(stage_step / each, 1);
  for (std::size_t partition = first; partition <= last;) {
    const std::size_t end = std::min(partition + at_once, last + 1);
    if (outlet_.stage != nullptr) stage(partition * each, end * each);
    while (partition < end) mark(partition++);
  }
  if (worth_a_message) mca::progress();
  return MPI_SUCCESS;
}

void PartRequest::stage(std::size_t from, std::size_t to) const {
  for (; outlet_.frontier != nullptr && to - from > stage_step; from += stage_step) {
    side_.buffer.read(from, outlet_.stage + from, stage_step);
    // Release pairs with the receiver's acquire, as for a flag.
    outlet_.frontier->store(from + stage_step, std::memory_order_release);
  }
  side_.buffer.read(from, outlet_.stage + from, to - from);
}

int PartRequest::check_ready(std::size_t first, std::size_t last) {
  if (!is_send_) return error_code(Fault::not_a_send);
  if (req_state != OMPI_REQUEST_ACTIVE) return error_code(Fault::inactive);
  if (outlet_.flags == nullptr) return route_->error();
  if (const int error = check_range(first, last); error != 0) return error;
  for (std::size_t partition = first; partition <= last; ++partition) {
    if (is_marked(partition))
      return error_code(Fault::readied_twice, text("partition ", partition));
  }
  return MPI_SUCCESS;
}

int PartRequest::check_query(std::size_t first, std::size_t last) const {
  return is_send_ ? error_code(Fault::not_a_receive) : check_range(first, last);
}

int PartRequest::check_range(std::size_t first, std::size_t last) const {
  if (first <= last && last < side_.buffer.partitions) return MPI_SUCCESS;
  // The bindings widened the user's numbers, negative ones too.
  const std::string given = first == last
                                ? text(static_cast<int>(first))
                                : text(static_cast<int>(first), " to ", static_cast<int>(last));
  return error_code(Fault::out_of_range,
                    text(given, " given, 0 to ", side_.buffer.partitions - 1, " exist"));
}

}  // namespace godwit::part
