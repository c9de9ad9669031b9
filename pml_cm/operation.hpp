// What the request layer hands to a transport.
#pragma once

#include <utility>

#include "godwit/core/copy.hpp"
#include "godwit/core/datatype.hpp"
#include "godwit/core/request.hpp"

namespace godwit::pml {

/// The arguments of a send or a receive.
struct Call {
  void* buffer;
  std::size_t count;
  ompi_datatype_t* type;
  int rank;
  int tag;
  ompi_communicator_t* comm;

  [[nodiscard]] std::size_t bytes() const { return type->super.size * count; }
  [[nodiscard]] bool dense() const { return is_dense(*type); }
  /// The first byte of a buffer that is all of a piece.
  [[nodiscard]] std::byte* start() const {
    return pointer_to(address_of(buffer) + type->super.true_lb);
  }
  [[nodiscard]] Cursor cursor() const {
    return dense() ? Cursor{Run{address_of(start()), bytes()}}
                   : Cursor{buffer, layout_of(*type, count)};
  }

  /// Copies the whole buffer out.
  void pack_to(std::byte* to) const {
    if (dense()) [[likely]] {
      return copy_bytes(to, start(), bytes());
    }
    pack_scattered(*this, to);
  }

 private:
  // Apart, so that the usual path has no cursor on its stack.
  [[gnu::noinline]] static void pack_scattered(Call call, std::byte* to) {
    Cursor from = call.cursor();
    pack(from, to, call.bytes());
  }
};

using SendMode = mca_pml_base_send_mode_t;

/// A send or a receive. Each transport derives its own.
class Operation : public Request {
 public:
  explicit Operation(void (*recycle)(Request&)) : Request{OMPI_REQUEST_PML, recycle} {}

  /// The transport calls this once for each start, while it holds no lock.
  void done() {
    if (attached_space != nullptr) [[unlikely]] {
      mca_pml_base_bsend_request_free(std::exchange(attached_space, nullptr));
    }
    finish();
  }

  Call call{};
  /// A transport is never given a buffered send: it gets a standard one of the copy.
  SendMode mode = MCA_PML_BASE_SEND_STANDARD;
  bool receives = false;
  /// Its caller stays in MPI until it is over.
  bool awaited = false;
  /// Where a buffered send's copy lies.
  void* attached_space = nullptr;
};

}  // namespace godwit::pml
