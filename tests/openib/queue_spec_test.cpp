#include "btl_openib/queue_spec.hpp"

#include <gtest/gtest.h>

#include "btl_openib/failure.hpp"

namespace godwit::openib {
namespace {

TEST(QueueSpec, FillsInTheDefaultsOfOpenMpi) {
  const auto specs = parse_queues("X,4096,1024:X,12288,512:X,65536,512");
  ASSERT_EQ(specs.size(), 3U);
  EXPECT_EQ(specs[0], (QueueSpec{QueueKind::xrc, 4096, 1024, 768, 192, 256, 48}));
  EXPECT_EQ(specs[2], (QueueSpec{QueueKind::xrc, 65536, 512, 384, 96, 128, 24}));
}

TEST(QueueSpec, ReadsEveryOptionalField) {
  const auto specs = parse_queues("P,128,256,192,128,8:S,2048,1024,1008,64,100,10");
  EXPECT_EQ(specs[0], (QueueSpec{QueueKind::per_peer, 128, 264, 200, 256, 264, 0}));
  EXPECT_EQ(specs[1], (QueueSpec{QueueKind::shared, 2048, 1024, 1008, 64, 100, 10}));
}

TEST(QueueSpec, EmptyFieldsTakeTheirDefaults) {
  EXPECT_EQ(parse_queues("S,4096,,,32"), parse_queues("S,4096,256,192,32"));
}

TEST(QueueSpec, ForgivesSpacesCaseAndUnits) {
  EXPECT_EQ(parse_queues(" s, 4k, 1k : p,64k,16 "), parse_queues("S,4096,1024:P,65536,16"));
}

TEST(QueueSpec, TheSmallestQueueStillWorks) {
  EXPECT_EQ(parse_queues("S,256,2")[0], (QueueSpec{QueueKind::shared, 256, 2, 1, 1, 1, 1}));
}

TEST(QueueSpec, RefusalsNameTheFieldAndTheRemedy) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"", "give 1 to 8"},
      {"S,1,2:S,2,2:S,3,2:S,4,2:S,5,2:S,6,2:S,7,2:S,8,2:S,9,2", "has 9 queues"},
      {"Q,4096,16", "the type must be P"},
      {"S,4096,16:", "queue 2 (\"\"): the type must be"},
      {"S,4096", "write it as S,size,buffers"},
      {"S,,16", "write it as S,size,buffers"},
      {"P,4096,16,8,4,2,1", "write it as P,size,buffers"},
      {"S,big,16", "the field size is \"big\"; make it a number from 32"},
      {"S,4096,-5", "the field buffers is \"-5\""},
      {"S,4096,99999999999", "the field buffers"},
      {"S,4096,16,16", "the field low_watermark is \"16\"; make it a number from 0 to 15"},
      {"P,4096,16,8,0", "the field window"},
      {"S,4096,16,8,0", "the field max_pending_sends"},
      {"X,4096,16,8,4,17", "the field initial"},
      {"X,4096,16,8,4,4,17", "the field limit"},
      {"S,4096,16:X,8192,16", "X cannot be mixed with P or S; make every queue X"},
      {"X,4096,16:P,8192,16", "queue 2 (\"P,8192,16\"): the type X cannot be mixed"},
      {"S,4096,16:S,1024,16", "from small to large"},
      {"P,128,256", "add a larger queue"},
  };
  for (const auto& [typed, words] : mistakes) {
    try {
      (void)parse_queues(typed);
      ADD_FAILURE() << typed << " was accepted";
    } catch (const BadSetting& refusal) {
      EXPECT_NE(std::string_view{refusal.what()}.find(words), std::string_view::npos)
          << typed << " gave: " << refusal.what();
    }
  }
}

}  // namespace
}  // namespace godwit::openib
