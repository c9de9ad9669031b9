// A partitioned send or receive, as MPI sees it.
#pragma once

#include "context.hpp"
#include "godwit/core/layout_hold.hpp"
#include "godwit/core/request.hpp"

namespace godwit::part {

struct Arguments {
  bool is_send;
  const void* buffer;
  std::size_t partitions;
  std::size_t count;
  ompi_datatype_t* type;
  int rank;
  int tag;
  ompi_communicator_t* comm;
};

class PartRequest final : public Request {
 public:
  /// The arguments have been checked. Call it, and the destructor, without the component's lock.
  PartRequest(const Arguments& arguments, void (*recycle)(Request&));
  ~PartRequest();

  [[nodiscard]] bool is_send() const { return is_send_; }
  [[nodiscard]] Path path() const { return path_; }

  /// MPI_Pready: from any thread, with no lock and no atomic update.
  [[nodiscard]] int mark_ready(std::size_t first, std::size_t last) noexcept {
    if (first != last || first >= plain_partitions_ || req_state != OMPI_REQUEST_ACTIVE ||
        is_marked(first)) [[unlikely]] {
      return mark_any_ready(first, last);
    }
    if (outlet_.stage != nullptr) return stage_and_mark(first);
    mark(first);
    return MPI_SUCCESS;
  }

  /// 0 if MPI_Parrived may ask about these partitions.
  [[nodiscard]] int check_query(std::size_t first, std::size_t last) const;

  // These need the component's lock.
  void start() noexcept;
  /// After `done` the caller must call `finish`, without the lock.
  [[nodiscard]] Advance advance(bool urgent) noexcept;
  [[nodiscard]] bool prepare() noexcept;
  [[nodiscard]] bool has_arrived(std::size_t first, std::size_t last) const;
  [[nodiscard]] int error() const { return route_->error(); }

  /// The engine's records of where it keeps the request.
  static constexpr std::size_t unlisted = SIZE_MAX;
  std::size_t active_index = unlisted;
  std::size_t unprepared_index = unlisted;
  std::size_t living_index = unlisted;
  PartRequest* next_finished = nullptr;

 private:
  static constexpr Flag marked = 1;

  [[nodiscard]] bool is_marked(std::size_t partition) {
    return std::atomic_ref{marks_[partition]}.load(std::memory_order_relaxed) == marked;
  }
  /// The mark comes last: after it another thread may complete the request, and free it.
  void mark(std::size_t partition) {
    Flag& own = marks_[partition];
    raise(outlet_.flags[partition], static_cast<Flag>(round_));
    raise(own, marked);
  }
  [[nodiscard]] int stage_and_mark(std::size_t partition) noexcept;
  [[nodiscard]] int mark_any_ready(std::size_t first, std::size_t last) noexcept;
  void stage(std::size_t from, std::size_t to) const;
  [[nodiscard]] int check_ready(std::size_t first, std::size_t last);
  [[nodiscard]] int check_range(std::size_t first, std::size_t last) const;
  template <class Call>
  void call_route(Call call) noexcept;

  struct ReleaseComm {
    void operator()(ompi_communicator_t* comm) const { OBJ_RELEASE(comm); }
  };

  std::size_t plain_partitions_ = 0;  // All, if MPI_Pready needs only to copy and mark; else none.
  Outlet outlet_;
  std::vector<Flag> marks_;  // Like the flags, but private: the receiver never takes their line.
  std::uint64_t round_ = 0;
  std::size_t marked_prefix_ = 0;
  Side side_;
  bool is_send_;
  Path path_;
  int rank_;
  int tag_;
  LayoutHold layout_hold_;
  std::unique_ptr<ompi_communicator_t, ReleaseComm> comm_;
  std::shared_ptr<Context> context_;
  std::unique_ptr<Route> route_;
};

}  // namespace godwit::part
