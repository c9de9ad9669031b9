#include "link.hpp"

namespace godwit::part {
namespace {

// Collectives take the tags from -7 down.
constexpr int header_tag = -3;
constexpr int bulk_tag = -4;

void check(int status) {
  if (status != OMPI_SUCCESS) throw RouteError{status};
}

}  // namespace

bool Parcel::settle() {
  if (!request_) return true;
  if (!REQUEST_COMPLETE(request_)) return false;
  opal_atomic_rmb();
  const int status = request_->req_status.MPI_ERROR;
  request_.reset();
  check(status);
  return true;
}

Mailbox& Link::mailbox(const Match& match, bool of_send) {
  return mailboxes_[{match.tag, match.sequence, of_send}];
}

void Link::close_mailbox(const Match& match, bool of_send) {
  mailboxes_.erase({match.tag, match.sequence, of_send});
}

void Link::start_send(Parcel& parcel, const std::byte* data, std::size_t bytes, int tag) {
  ompi_request_t* request = nullptr;
  check(mca_pml.pml_isend(data, bytes, MPI_BYTE, rank_, tag, MCA_PML_BASE_SEND_STANDARD, &comm_,
                          &request));
  parcel.request_.reset(request);
}

void Link::start_receive(Parcel& parcel, std::byte* data, std::size_t bytes, int tag) {
  ompi_request_t* request = nullptr;
  check(mca_pml.pml_irecv(data, bytes, MPI_BYTE, rank_, tag, &comm_, &request));
  parcel.request_.reset(request);
}

Parcel Link::send(const Header& header, const Buffer& buffer, std::size_t offset,
                  std::size_t bytes) {
  Parcel parcel{sizeof header + bytes};
  store(parcel.memory(), header);
  buffer.read(offset, parcel.memory() + sizeof header, bytes);
  start_send(parcel, parcel.memory(), sizeof header + bytes, header_tag);
  return parcel;
}

Parcel Link::send_bulk(const Buffer& buffer, std::size_t offset, std::size_t bytes) {
  const bool in_place = buffer.layout.contiguous();
  Parcel parcel = in_place ? Parcel{} : Parcel{bytes};
  if (!in_place) buffer.read(offset, parcel.memory(), bytes);
  start_send(parcel, in_place ? buffer.at(offset) : parcel.memory(), bytes, bulk_tag);
  return parcel;
}

bool Link::listen() {
  constexpr std::size_t room = sizeof(Header) + inline_limit;
  if (!incoming_.in_flight()) {
    if (incoming_.memory() == nullptr) incoming_ = Parcel{room};
    start_receive(incoming_, incoming_.memory(), room, header_tag);
  }
  if (!incoming_.settle()) return false;
  file_message();
  return true;
}

void Link::file_message() {
  const auto header = load<Header>(incoming_.memory());
  Mailbox& box = mailboxes_[{header.tag, header.sequence, header.kind == Header::Kind::clearance}];
  const std::size_t partition_bytes = header.total / header.partitions;
  const std::size_t bytes = header.range.count * partition_bytes;
  Parcel parcel;
  if (header.kind == Header::Kind::data) {
    parcel = Parcel{bytes};
    copy_bytes(parcel.memory(), incoming_.memory() + sizeof header, bytes);
  } else if (header.kind == Header::Kind::announcement) {
    // Only a cleared round is announced, so the buffer is free to take it.
    const bool in_place = box.buffer->layout.contiguous();
    if (!in_place) parcel = Parcel{bytes};
    start_receive(parcel,
                  in_place ? box.buffer->at(header.range.first * partition_bytes) : parcel.memory(),
                  bytes, bulk_tag);
  }
  box.letters.push_back({header, std::move(parcel)});
}

}  // namespace godwit::part
