#include "grammar/numbers.h"

#include <algorithm>
#include <charconv>
#include <format>

namespace brasa {
namespace {

using Bound = NumberRange::Bound;

constexpr int kMostWholeDigits = 20;
constexpr int kMostDecimals = 17;
constexpr long double kTooLarge = 1e20L;

std::string digits(Ebnf& ebnf, int least, int most) { return ebnf.repeat("[0-9]", {.least = least, .most = most}); }

// A bound that is not negative, in decimal.
struct Decimal {
  explicit Decimal(Bound bound) : is_exclusive(bound.is_exclusive) {
    if (bound.value == std::floor(bound.value)) {
      digits = std::format("{:.0f}", std::abs(bound.value));
    } else {
      char text[400];  // the shortest that reads back the same, as the schema's author wrote it
      const auto value = static_cast<double>(bound.value);
      digits.assign(text, std::to_chars(std::begin(text), std::end(text), value, std::chars_format::fixed).ptr);
    }
    whole = static_cast<int>(std::min(digits.find('.'), digits.size()));
    digits.erase(whole, 1);
  }

  int size() const { return static_cast<int>(digits.size()); }
  int at(int place) const { return place < size() ? digits[place] - '0' : 0; }

  std::string digits;  // without the point
  int whole;           // how many of them stand before it
  bool is_exclusive;
};

// Writes the numbers between two bounds that are not negative, digit by digit: a number has to be compared with a
// bound only while it has the same digits.
class MagnitudeWriter {
 public:
  MagnitudeWriter(Ebnf& ebnf, Bound low, Bound high, bool is_integer)
      : ebnf_(ebnf),
        low_(low),
        high_({.value = std::min(high.value, kTooLarge), .is_exclusive = high.is_exclusive}),
        is_integer_(is_integer) {}

  std::vector<std::string> write() {
    std::vector<std::string> alternatives;
    const auto add_length = [&](int whole) {
      if (whole > kMostWholeDigits) return;
      if (auto number = rest(whole, 0, whole == low_.whole, whole == high_.whole)) alternatives.push_back(*number);
    };
    if (low_.whole > high_.whole) return {};
    add_length(low_.whole);
    if (high_.whole > low_.whole) add_length(high_.whole);
    if (high_.whole > low_.whole + 1) {
      alternatives.push_back("[1-9] " + digits(ebnf_, low_.whole, high_.whole - 2) + " " + fraction());
    }
    return alternatives;
  }

  std::string fraction() {
    return is_integer_ ? std::string(kNothing) : ebnf_.repeat(R"("." )" + digits(ebnf_, 1, kMostDecimals), {.most = 1});
  }

 private:
  // What may follow the first `place` digits of a number that has `whole` before its point.
  std::optional<std::string> rest(int whole, int place, bool on_low, bool on_high) {
    on_low = on_low && (place < low_.size() || low_.is_exclusive);
    if (!on_low && !on_high) {
      return place > whole ? digits(ebnf_, 0, kMostDecimals)
                           : digits(ebnf_, whole - place, whole - place) + " " + fraction();
    }
    std::vector<std::string> alternatives;
    if (place >= whole && !on_low && (place < high_.size() || !high_.is_exclusive)) alternatives.emplace_back(kNothing);
    if (place < whole || (!is_integer_ && place < std::max({low_.size(), high_.size(), kMostDecimals}))) {
      const int lowest = on_low ? low_.at(place) : static_cast<int>(place == 0 && whole > 1);
      const int highest = on_high ? high_.at(place) : 9;
      for (int first = lowest, last = 0; first <= highest; first = last + 1) {
        const bool stays_low = on_low && first == lowest;
        const bool stays_high = on_high && first == highest;
        last = stays_low || stays_high ? first : highest - static_cast<int>(on_high);
        if (const auto tail = rest(whole, place + 1, stays_low, stays_high)) {
          alternatives.push_back(std::format("{}[{}-{}] {}", place == whole ? R"("." )" : "", first, last, *tail));
        }
      }
    }
    return alternatives.empty() ? std::nullopt : std::optional(ebnf_.either(alternatives));
  }

  Ebnf& ebnf_;
  Decimal low_;
  Decimal high_;
  bool is_integer_;
};

std::optional<std::string> write_magnitude(Ebnf& ebnf, Bound low, Bound high, bool is_integer) {
  if (high.value < low.value || low.value >= kTooLarge) return std::nullopt;
  MagnitudeWriter writer(ebnf, low, high, is_integer);
  std::vector<std::string> alternatives = writer.write();
  // An exponent is allowed where any exponent of its sign stays in range.
  const auto add_exponent = [&](std::string_view exponent) {
    alternatives.push_back(std::format("[1-9] {} [eE] {}", writer.fraction(), exponent));
  };
  if (!is_integer && low.value == 0 && high.value >= 1) add_exponent(R"("-" ("0" [1-9] | [1-9] [0-9]?))");
  if (!is_integer && low.value < 1 && high.value > 1e100L) add_exponent(R"("+"? [0-9] [0-9]?)");
  return alternatives.empty() ? std::nullopt : std::optional(ebnf.either(alternatives));
}

}  // namespace

bool NumberRange::contains(long double number) const {
  return (number > low.value || (number == low.value && !low.is_exclusive)) &&
         (number < high.value || (number == high.value && !high.is_exclusive)) &&
         (!is_integer || number == std::floor(number));
}

std::optional<std::string> write_number(Ebnf& ebnf, const NumberRange& range) {
  const auto negated = [](Bound bound) { return Bound{.value = -bound.value, .is_exclusive = bound.is_exclusive}; };
  std::vector<std::string> alternatives;
  if (auto positive =
          write_magnitude(ebnf, range.low.value < 0 ? Bound{.value = 0} : range.low, range.high, range.is_integer)) {
    alternatives.push_back(*positive);
  }
  const Bound nearest = range.high.value < 0 ? negated(range.high) : Bound{.value = 0, .is_exclusive = true};
  if (auto negative = write_magnitude(ebnf, nearest, negated(range.low), range.is_integer)) {
    alternatives.push_back(R"("-" )" + *negative);
  }
  return alternatives.empty() ? std::nullopt : std::optional(ebnf.either(alternatives));
}

}  // namespace brasa
