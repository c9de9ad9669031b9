#include "payload.hpp"

namespace godwit::pml {
namespace {

bool is_one_block(const Run& run, std::size_t bytes) {
  return run.count == 1 && run.length == bytes;
}

}  // namespace

void put_payload(Cursor& from, std::byte* to, std::size_t bytes) {
  if (bytes < long_payload) return pack(from, to, bytes);
  const Run first = from.take(bytes);
  if (is_one_block(first, bytes)) return copy_long(to, pointer_to(first.address), bytes);
  // Scattered bytes meet in the first-level cache, and go to the ring as whole lines.
  alignas(cache_line) std::array<std::byte, 8 * KiB> bounce;
  std::byte* packed = bytes <= bounce.size() ? bounce.data() : to;
  gather({&first, 1}, packed);
  pack(from, packed + first.bytes(), bytes - first.bytes());
  if (packed != to) copy_long(to, packed, bytes);
}

void take_payload(Cursor& to, Bytes payload) {
  const std::size_t bytes = payload.size();
  if (bytes < long_payload) return unpack(to, payload.data(), bytes);
  const Run first = to.take(bytes);
  if (is_one_block(first, bytes)) {
    return copy_long(pointer_to(first.address), payload.data(), bytes);
  }
  scatter({&first, 1}, payload.data());
  unpack(to, payload.data() + first.bytes(), bytes - first.bytes());
}

[[gnu::noinline]] void take_payload(Call call, Bytes payload) {
  Cursor to = call.cursor();
  take_payload(to, payload);
}

}  // namespace godwit::pml
