#include "godwit/core/copy.hpp"

namespace godwit {
namespace {

struct Blocks {
  std::byte* to;
  std::ptrdiff_t to_stride;
  const std::byte* from;
  std::ptrdiff_t from_stride;
  std::size_t count;

  template <class Copy>
  void each(Copy copy_one) const {
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < static_cast<std::ptrdiff_t>(count); ++i) {
      copy_one(to + i * to_stride, from + i * from_stride);
    }
  }

  template <std::size_t Length>
  void exactly() const {
    each([](std::byte* out, const std::byte* in) { std::memcpy(out, in, Length); });
  }

  // For lengths from Half to twice that: two moves that may overlap.
  template <std::size_t Half>
  void in_halves(std::size_t length) const {
    each([tail = length - Half](std::byte* out, const std::byte* in) {
      std::memcpy(out, in, Half);
      std::memcpy(out + tail, in + tail, Half);
    });
  }
};

// Indexed datatypes are mostly runs of one or two small blocks, where a call would dominate.
[[gnu::always_inline]] inline void copy_run(std::byte* to, std::ptrdiff_t to_stride,
                                            const std::byte* from, std::ptrdiff_t from_stride,
                                            const Run& shape) {
  if (shape.count == 1) {
    copy_bytes(to, from, shape.length);
  } else if (shape.count == 2) {
    copy_bytes(to, from, shape.length);
    copy_bytes(to + to_stride, from + from_stride, shape.length);
  } else {
    copy_blocks(to, to_stride, from, from_stride, shape.length, shape.count);
  }
}

std::ptrdiff_t dense(const Run& run) { return static_cast<std::ptrdiff_t>(run.length); }

}  // namespace

void copy_long(void* to, const void* from, std::size_t bytes) {
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  // Some processors move single bytes if the destination is just ahead of the source in its page.
  const bool aliases = (address_of(to) - address_of(from) - 1) % (4 * KiB) < cache_line - 1;
  if (!aliases) {
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

void copy_blocks(std::byte* to, std::ptrdiff_t to_stride, const std::byte* from,
                 std::ptrdiff_t from_stride, std::size_t length, std::size_t count) {
  const Blocks blocks{to, to_stride, from, from_stride, count};
  switch (length) {
    case 0: return;
    case 1: return blocks.exactly<1>();
    case 4: return blocks.exactly<4>();
    case 8: return blocks.exactly<8>();
    case 16: return blocks.exactly<16>();
    default: break;
  }
  if (length < 4) return blocks.in_halves<2>(length);
  if (length < 8) return blocks.in_halves<4>(length);
  if (length < 16) return blocks.in_halves<8>(length);
  if (length <= 32) return blocks.in_halves<16>(length);
  if (length <= 64) return blocks.in_halves<32>(length);
  blocks.each([length](std::byte* out, const std::byte* in) { std::memcpy(out, in, length); });
}

void gather(std::span<const Run> runs, std::byte* to, std::ptrdiff_t shift) {
  for (const Run& run : runs) {
    copy_run(to, dense(run), pointer_to(run.address + shift), run.stride, run);
    to += run.bytes();
  }
}

void scatter(std::span<const Run> runs, const std::byte* from, std::ptrdiff_t shift) {
  for (const Run& run : runs) {
    copy_run(pointer_to(run.address + shift), run.stride, from, dense(run), run);
    from += run.bytes();
  }
}

void pack(Cursor& from, std::byte* to, std::size_t bytes) {
  for (const std::byte* end = to + bytes; to != end;) {
    const Run run = from.take(end - to);
    copy_run(to, dense(run), pointer_to(run.address), run.stride, run);
    to += run.bytes();
  }
}

void unpack(Cursor& to, const std::byte* from, std::size_t bytes) {
  for (const std::byte* end = from + bytes; from != end;) {
    const Run run = to.take(end - from);
    copy_run(pointer_to(run.address), run.stride, from, dense(run), run);
    from += run.bytes();
  }
}

void copy(Cursor& to, Cursor& from, std::size_t bytes) {
  while (bytes > 0) {
    const Run source = from.take(bytes);
    bytes -= source.bytes();
    if (source.count == 1) {
      unpack(to, pointer_to(source.address), source.length);
      continue;
    }
    for (Cursor rest{source}; rest.remaining() > 0;) {
      const Run target = to.take(rest.remaining());
      if (target.count == 1) {
        pack(rest, pointer_to(target.address), target.length);
      } else if (target.length == source.length && rest.remaining() % source.length == 0) {
        const Run blocks = rest.take(target.bytes());
        copy_run(pointer_to(target.address), target.stride, pointer_to(blocks.address),
                 source.stride, target);
      } else {  // The blocks of the two sides differ, so they meet in the first-level cache.
        std::array<std::byte, 4 * KiB> bounce;
        for (Cursor part{target}; part.remaining() > 0;) {
          const std::size_t size = std::min(part.remaining(), bounce.size());
          pack(rest, bounce.data(), size);
          unpack(part, bounce.data(), size);
        }
      }
    }
  }
}

}  // namespace godwit
