// The matcher against two plain lists, which are MPI's own definition of matching.
#include "pml_cm/matcher.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>

namespace godwit::pml {
namespace {

bool matches(Envelope wanted, Envelope message) {
  if (wanted.source != any && wanted.source != message.source) return false;
  return wanted.tag == any ? message.tag >= 0 : wanted.tag == message.tag;
}

/// Makes each random step in both, and compares what they answer.
class Comparison {
 public:
  explicit Comparison(unsigned seed) : random_{seed} {
    sources_ = 1 + below(seed % 2 == 0 ? 3 : 40);
    tags_ = 1 + below(seed % 3 == 0 ? 3 : 60);
    wildcards_in_ten_ = below(6);
  }

  void step(int number) {
    // Phases let either side pile up and then run out, which builds and drops the indexes.
    if (number % 300 == 0) arrivals_in_ten_ = 1 + below(9);
    const int choice = below(12);
    if (choice == 10) return probe();
    if (choice == 11) return cancel();
    choice < arrivals_in_ten_ ? arrive() : receive();
    EXPECT_EQ(matcher_.has_receives(), !receives_.empty());
    EXPECT_EQ(matcher_.has_messages(), !messages_.empty());
  }

  void compare_messages() const {
    EXPECT_TRUE(std::ranges::equal(matcher_.messages(), messages_, {}, {},
                                   [](const Unexpected& each) { return &each; }));
  }

 private:
  int below(int bound) { return static_cast<int>(random_() % bound); }
  Envelope some_envelope() {
    return {below(sources_), below(8) == 0 ? -2 - below(3) : below(tags_)};
  }
  Envelope some_wish() {
    const Envelope wanted = some_envelope();
    return {below(10) < wildcards_in_ten_ ? any : wanted.source,
            below(10) < wildcards_in_ten_ ? any : wanted.tag};
  }

  void arrive() {
    const Envelope envelope = some_envelope();
    const auto first = std::ranges::find_if(
        receives_, [&](const Posted& each) { return matches(each.envelope, envelope); });
    ASSERT_EQ(matcher_.take_receive(envelope), first == receives_.end() ? nullptr : &*first);
    if (first == receives_.end()) return matcher_.add(messages_.emplace_back(envelope));
    EXPECT_TRUE(first->envelope.accepts(envelope));
    EXPECT_FALSE(matcher_.remove(*first)) << "a matched receive cannot be cancelled";
    receives_.erase(first);
  }

  std::list<Unexpected>::iterator look_for(Envelope wanted) {
    const auto first = std::ranges::find_if(
        messages_, [&](const Unexpected& each) { return matches(wanted, each.envelope); });
    EXPECT_EQ(matcher_.find_message(wanted), first == messages_.end() ? nullptr : &*first);
    return first;
  }

  void probe() { look_for(some_wish()); }

  void receive() {
    const Envelope wanted = some_wish();
    const auto first = look_for(wanted);
    if (first == messages_.end()) return matcher_.add(receives_.emplace_back(wanted));
    matcher_.remove(*first);
    messages_.erase(first);
  }

  void cancel() {
    if (receives_.empty()) return;
    const auto chosen = std::next(receives_.begin(), below(static_cast<int>(receives_.size())));
    EXPECT_TRUE(matcher_.remove(*chosen));
    receives_.erase(chosen);
  }

  std::mt19937 random_;
  int sources_;
  int tags_;
  int wildcards_in_ten_;
  int arrivals_in_ten_ = 5;
  Matcher matcher_;
  std::list<Posted> receives_;
  std::list<Unexpected> messages_;
};

TEST(Matcher, AgreesWithPlainLists) {
  for (unsigned seed = 1; seed <= 200; ++seed) {
    Comparison comparison{seed};
    for (int step = 0; step < 3000; ++step) {
      comparison.step(step);
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
    comparison.compare_messages();
  }
}

TEST(Matcher, AWildcardTagSkipsOpenMpisOwnMessages) {
  EXPECT_FALSE((Envelope{any, any}.accepts({0, -3})));
  EXPECT_TRUE((Envelope{any, -3}.accepts({0, -3})));
  EXPECT_FALSE((Envelope{1, any}.accepts({0, 5})));
}

}  // namespace
}  // namespace godwit::pml
