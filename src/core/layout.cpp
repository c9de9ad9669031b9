#include "godwit/core/layout.hpp"

namespace godwit {

Cursor::Cursor(Address buffer, const Layout& layout)
    : run_{buffer + layout.low, layout.bytes}, remaining_{layout.bytes} {
  if (layout.contiguous()) return;
  const Step& only = layout.steps[0];
  if (layout.step_count == 1 && only.count == 1) {  // Items with gaps between them are one run.
    run_ = {buffer + only.offset, layout.bytes / layout.count, layout.count, layout.extent};
    return;
  }
  run_.count = 0;
  base_ = buffer;
  next_ = first_ = layout.steps;
  end_ = first_ + layout.step_count;
  unit_sizes_ = layout.unit_sizes;
  extent_ = layout.extent;
  item_bytes_ = layout.bytes / layout.count;
}

void Cursor::find_next_blocks() {
  for (;; ++next_) {
    if (next_ == end_) {
      next_ = first_;
      base_ += extent_;
    }
    if (next_->unit == Step::loop_start) {
      if (next_->repeats == 0)
        next_ += next_->count;
      else if (next_->repeats > 1)
        passes_left_[depth_++] = next_->repeats;
    } else if (next_->unit == Step::loop_end) {
      const Step* start = next_ - next_->count;
      if (start->repeats == 1) continue;
      if (--passes_left_[depth_ - 1] > 0) {
        base_ += start->offset;
        next_ = start;
      } else {
        base_ -= start->offset * (std::ptrdiff_t{start->repeats} - 1);
        --depth_;
      }
    } else {
      return;
    }
  }
}

Run Cursor::take_part(std::size_t limit) {
  Run part{run_.address + used_, std::min(limit, run_.length - used_)};
  std::size_t blocks_done = 0;
  if (part.length == run_.length) {
    part.count = blocks_done = limit / run_.length;
    part.stride = run_.stride;
  } else if (used_ + part.length == run_.length) {
    used_ = 0;
    blocks_done = 1;
  } else {
    used_ += part.length;
  }
  run_.address = run_.block(blocks_done);
  run_.count -= blocks_done;
  remaining_ -= part.bytes();
  return part;
}

void Cursor::skip(std::size_t bytes) {
  if (item_bytes_ != 0) {  // A whole item further on is the same place, an extent away.
    const std::size_t items = bytes / item_bytes_;
    base_ += items * extent_;
    run_.address += items * extent_;
    remaining_ -= items * item_bytes_;
    bytes %= item_bytes_;
  }
  while (bytes > 0) bytes -= take(bytes).bytes();
}

}  // namespace godwit
