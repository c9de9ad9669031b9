#include "godwit/mca/setting.hpp"

#include <gtest/gtest.h>

namespace godwit::mca {
namespace {

TEST(Setting, ReadsNumbersAsPeopleTypeThem) {
  for (const char* typed : {"65536", "64k", "64K", " 64 KiB ", "64kb", "0x10000", "\"64k\"\r"}) {
    EXPECT_EQ(parse_number(typed), 65536U) << typed;
  }
  EXPECT_EQ(parse_number("1.5g"), 3U << 29);
  EXPECT_EQ(parse_number("010"), 10U);
}

TEST(Setting, RefusesWhatIsNoNumber) {
  for (const char* typed :
       {"", "k", "-1", "1.5", "64x", "1,000", "many", "99999999999999t", "0x"}) {
    EXPECT_EQ(parse_number(typed), std::nullopt) << typed;
  }
}

TEST(Setting, KeepsItsValueWhenGivenABadOne) {
  Setting limit = Setting::number("limit", "4k", 1024, 8192, "");
  EXPECT_FALSE(limit.assign("9k"));
  EXPECT_FALSE(limit.assign("none"));
  EXPECT_EQ(limit.value(), 4096U);
  EXPECT_EQ(limit.expected(), "a number from 1024 to 8192");
}

TEST(Setting, IgnoresCaseAndSpacesInFlagsAndChoices) {
  Setting flag = Setting::flag("flag", false, "");
  EXPECT_TRUE(flag.assign(" Yes "));
  EXPECT_TRUE(flag.on());
  Setting method = Setting::choice("method", {"flush", "atomic"}, "");
  EXPECT_TRUE(method.assign("ATOMIC "));
  EXPECT_EQ(method.value(), 1U);
  EXPECT_FALSE(method.assign("fence"));
}

}  // namespace
}  // namespace godwit::mca
