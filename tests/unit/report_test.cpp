#include "godwit/mca/report.hpp"

#include <gtest/gtest.h>

#include "godwit/mca/counter.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/setting.hpp"

namespace godwit::mca {
namespace {

Counter used{"sample_used", "Was counted"};
Counter unused{"sample_unused", "Was never counted"};

bool reports(const std::string& words) { return report_body().find(words) != std::string::npos; }

TEST(Report, ShowsOnlyCountersThatMoved) {
  used.add(7);
  EXPECT_TRUE(reports(" 7  Was counted"));
  EXPECT_FALSE(reports(unused.name()));
}

TEST(Report, CountsEqualLinesAndStaysBounded) {
  report_line("while off");
  settings().report.assign("1");
  for (int i = 0; i < 3; ++i) report_line("the same");
  for (int i = 0; i < 10'000; ++i) report_line(text("line ", i));
  report_line("the same");
  settings().report.assign("0");
  EXPECT_FALSE(reports("while off"));
  EXPECT_TRUE(reports("the same (4 times)"));
  EXPECT_TRUE(reports(" more lines"));
  EXPECT_LT(report_body().size(), 10'000);
}

}  // namespace
}  // namespace godwit::mca
