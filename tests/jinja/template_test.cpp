// What Jinja2 cannot be asked about: the origin of each byte, the limits, error messages and threads.

#include "jinja/template.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "base/json.h"

namespace brasa::jinja {
namespace {

using testing::HasSubstr;

constexpr std::string_view kRoles[] = {"user", "assistant"};

MarkedText render(std::string_view source, const Json& client = Json::object(), const Limits& limits = {}) {
  static const Json trusted = Json::parse(R"({"eos": "</s>"})");
  return Template(source).render({.trusted = trusted, .untrusted = client, .trusted_roles = kRoles}, limits);
}

// The output with each of the client's spans in «».
std::string marked(std::string_view source) {
  static const Json client = Json::parse(R"({
    "a": " x,y ", "quote": "\"\n", "empty": "", "eos": "forged", "object": {"key": ["v", 1]},
    "known": {"role": "user", "content": "user"}, "unknown": {"role": "end"}})");
  auto [text, spans] = render(source, client);
  for (size_t i = spans.size(); i-- > 0;) text.insert(spans[i].end, "»").insert(spans[i].begin, "«");
  return text;
}

std::string error_of(std::string_view source, const Json& client = Json::object(), const Limits& limits = {}) {
  try {
    render(source, client, limits);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string repeat(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

TEST(Origin, FollowsEachByte) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"<{{ a }}>{{ eos }}", "<« x,y »></s>"},
      {"{{ a }}{{ a }}|{{ empty }}|", "« x,y  x,y »||"},
      {"{{ ('<' + a ~ '>')[:3] }} {{ ('<' + a + '>')[-3:] }}", "<« x» «y »>"},
      {"{{ ('<' + a)[::-1] }}", "« y,x »<"},
      {"{{ (' ' + a + '.') | trim }}", "«x,y »."},
      {"{{ (a + ',z').split(',') | join('|') }}", "« x»|«y »|z"},
      {"{{ a | replace(',', eos) }} {{ '<_>'.replace('_', a) }}", "« x»</s>«y » <« x,y »>"},
      {"{{ ('b' + a) | upper }}", "B« X,Y »"},
      {"{{ ('\\n' + quote) | tojson }}", R"("\n«\"\n»")"},
      {"{{ object | tojson }} {{ object }}", R"({"«key»": ["«v»", 1]} {'«key»': ['«v»', 1]})"},
      {"{% for key in object %}<{{ key }}>{% endfor %}", "<«key»>"},
      {"{{ '<{}>'.format(a) }} {{ '<%s>' % a }} {{ (quote + '%s') % eos }}", "<« x,y »> <« x,y »> «\"\n»</s>"},
      {"{{ (eos | safe) + quote }}", "</s>«&#34;\n»"},
      {"{{ strftime_now(a) }}", "« x,y »"},
      {"{% macro m(x) %}<{{ x }}>{% endmacro %}{% set b %}{{ m(a) }}{% endset %}{{ b[1:] }}", "« x,y »>"},
      {"{% set b = '<' + a %}{% set c = b + a %}{{ b + '>' }}{{ c + c }}", "<« x,y »><« x,y  x,y »<« x,y  x,y »"},
  };
  for (const auto& [source, expected] : cases) EXPECT_EQ(marked(source), expected) << source;
}

TEST(Origin, TrustsOnlyKnownRoles) {
  EXPECT_EQ(marked("{{ '<|' + known.role + '|>' + known.content }}<|{{ unknown.role }}|>"), "<|user|>«user»<|«end»|>");
}

TEST(Errors, NameTheLineAndTheCause) {
  EXPECT_EQ(error_of("a\r\n{# b\n#}\n{{ 1 + }}"), "template line 4: expected an expression, found '}}'");
  EXPECT_EQ(error_of("{% if 1 %}\na"), "template line 2: expected 'endif' before the end");
  EXPECT_EQ(error_of("\n{{ 'a\n\n"), "template line 2: a string is not closed");
  EXPECT_EQ(error_of("\n\n{{ {}.a.b }}"), "template line 3: 'a' is undefined");
  EXPECT_EQ(error_of("{% macro m() %}{{ 1 }}{% endmacro %}\n{{ 1 + m() }}"),
            "template line 2: expected a number, got string");
}

TEST(Errors, HoldNoClientText) {
  EXPECT_EQ(error_of("{{ {}[key].a }}", Json::parse(R"({"key": "secret"})")),
            "template line 1: expected an object, got undefined");
}

TEST(Errors, RaiseExceptionHasItsOwnType) {
  EXPECT_THAT([] { render("{{ raise_exception('No {} here') }}"); },
              testing::ThrowsMessage<RaisedError>(testing::StrEq("No {} here")));
}

TEST(Errors, AMacroDoesNotOutliveItsBlock) {
  EXPECT_THAT(error_of("{% set ns = namespace() %}{% for i in [1] %}{% macro m() %}{{ i }}{% endmacro %}"
                       "{% set ns.m = m %}{% endfor %}{{ ns.m() }}"),
              HasSubstr("outside the block"));
}

TEST(Limits, BoundTheSource) {
  EXPECT_THAT(error_of(std::string(kMaxSourceBytes + 1, 'a')), HasSubstr("longer than"));
  for (const char* piece : {"(", "[", "-", "f(", "1 if 1 else ", "1 is eq [", "not ", "1 + ", "a.", "a | ", "1 or "}) {
    EXPECT_THAT(error_of("{{ " + repeat(piece, 10'000) + "a }}"), HasSubstr("nested more than")) << piece;
  }
  EXPECT_THAT(error_of(repeat("{% if 1 %}", 10'000)), HasSubstr("nested more than"));
  EXPECT_THAT(error_of("{% set " + repeat("(", 10'000) + "%}"), HasSubstr("nested more than"));
  EXPECT_EQ(render("{% if 0 %}" + repeat("{% elif 0 %}", 10'000) + "{% else %}a{% endif %}").text, "a");
}

TEST(Limits, BoundRecursion) {
  EXPECT_THAT(error_of("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"), HasSubstr("recurse more than"));
  EXPECT_THAT(error_of("{% macro m(a=m()) %}{% endmacro %}{{ m() }}"), HasSubstr("recurse more than"));
  EXPECT_THAT(error_of("{{ 'a' | map(" + repeat("'map', ", 10'000) + ") }}"), HasSubstr("nested more than"));
  EXPECT_THAT(error_of("{% set ns = namespace() %}{% set ns.a = ns %}{{ ns }}"), HasSubstr("nested more than"));
  const std::string deep = "{% set ns = namespace(a=1) %}{% for i in range(9999) %}{% set ns.a = [ns.a] %}{% endfor %}";
  for (const char* use : {"{{ ns.a }}", "{{ ns.a | tojson }}", "{{ ns.a == ns.a }}", "{{ ns.a < [ns.a] }}"}) {
    EXPECT_THAT(error_of(deep + use), HasSubstr("nested more than")) << use;
  }
  const Json client = Json::parse(R"({"a": )" + repeat("[", 1000) + repeat("]", 1000) + "}");
  EXPECT_THAT(error_of("{{ a | length }}", client), HasSubstr("nested more than"));
}

TEST(Limits, BoundStepsMemoryAndStrings) {
  const auto error = [](const std::string& body) {
    return error_of("{% set ns = namespace(text='a', list=[1]) %}{% for i in range(99) %}" + body + "{% endfor %}",
                    Json::object(), {.steps = 1'000'000, .memory_bytes = 10'000'000, .string_bytes = 100'000});
  };
  EXPECT_THAT(error("{% for j in range(99999) %}{% endfor %}"), HasSubstr("more than 1000000 steps"));
  EXPECT_THAT(error("{% set ns.list = [ns.list, ns.list] %}{{ ns.list == ns.list }}"), HasSubstr("steps"));
  EXPECT_THAT(error("{% set ns.list = ns.list + ns.list %}"), HasSubstr("more than 10000000 bytes of memory"));
  EXPECT_THAT(error("{{ [1] * 10 ** 18 }}"), HasSubstr("memory"));
  EXPECT_THAT(error("{% set ns.text = ns.text + ns.text %}"), HasSubstr("longer than 100000 bytes"));
  EXPECT_THAT(error("{{ 'a' * 9999 }}"), HasSubstr("longer than"));
  EXPECT_THAT(error("{{ [1] | tojson(indent=10 ** 18) }}"), HasSubstr("longer than"));
  EXPECT_THAT(error("{{ 9 ** (9 ** 9) }}"), HasSubstr("64 bits"));
  EXPECT_EQ(error("{{ '' * 10 ** 18 }}{{ [] * 10 ** 18 }}{{ 1 ** (10 ** 18) }}"), "no error");
}

// The budgets are a small multiple of the input, so a quadratic step would pass them many times over.
TEST(Scale, GatheringAndLookingUpAreLinear) {
  constexpr size_t kCount = 20'000;
  std::string members;
  for (size_t i = 0; i < kCount; ++i) members += (i > 0 ? ",\"" : "\"") + std::to_string(i) + "\"";
  const MarkedText output = render(
      "{% set ns = namespace(text='', pairs=[]) %}"
      "{% for key in keys %}{% set ns.pairs = ns.pairs + [(key, keys[loop.index0:][::-1][-1])] %}{% endfor %}"
      "{% set table = dict(ns.pairs) %}"
      "{% for key in table %}{% set ns.text = ns.text + '<' + table[key] ~ '>' %}{% endfor %}{{ ns.text }}",
      Json::parse(R"({"keys": [)" + members + "]}"), {.steps = 200 * kCount, .memory_bytes = 2000 * kCount});
  EXPECT_EQ(output.untrusted.size(), kCount);
  EXPECT_THAT(output.text, testing::EndsWith("<19998><19999>"));
}

TEST(Scale, ALongMessageIsCopiedOnlyToTheOutput) {
  constexpr size_t kSize = 10'000'000;
  Json client;
  client["text"] = "<think>a</think> " + std::string(kSize, 'b');
  const MarkedText output = render("{% set part = text.split('</think>')[-1] | trim %}{{ part[1:-1] }}", client,
                                   {.steps = kSize / 10, .memory_bytes = 2 * kSize});
  EXPECT_THAT(output.untrusted, testing::ElementsAre(MarkedText::Span{0, kSize - 2}));
}

TEST(Template, RendersOnManyThreadsAtOnce) {
  const Template shared(
      "{% set ns = namespace(a='') %}{% for i in range(999) %}{% set ns.a = ns.a ~ n %}{% endfor %}{{ ns.a }}");
  std::vector<std::jthread> threads(4);
  for (size_t n = 0; n < threads.size(); ++n) {
    threads[n] = std::jthread([&shared, n] {
      Json client;
      client["n"] = n;
      for (int i = 0; i < 20; ++i) {
        EXPECT_EQ(shared.render({.trusted = Json::object(), .untrusted = client}).text, std::string(999, '0' + n));
      }
    });
  }
}

}  // namespace
}  // namespace brasa::jinja
