#include "route.hpp"

namespace godwit::part {

Settings settings;

void Buffer::pack_from(std::size_t offset, std::byte* to, std::size_t bytes) const {
  if (bytes == 0) return;
  Cursor cursor{address, layout};
  cursor.skip(offset);
  pack(cursor, to, bytes);
}

void Buffer::unpack_to(std::size_t offset, const std::byte* from, std::size_t bytes) const {
  if (bytes == 0) return;
  Cursor cursor{address, layout};
  cursor.skip(offset);
  unpack(cursor, from, bytes);
}

}  // namespace godwit::part
