#include "chat/reply/reply_parser.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <array>
#include <format>
#include <optional>
#include <string>
#include <vector>

#include "chat/reply/reply_format.h"

namespace brasa {
namespace {

using Kind = ReplyPart::Kind;
using Strings = std::vector<std::string>;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::array kSyntaxes = {&kHermesJson, &kLlamaJson, &kQwenXml, &kMiniMaxXml};

Json tool(std::string_view name, const Json& parameters) {
  return {{"type", "function"}, {"function", {{"name", name}, {"parameters", parameters}}}};
}

ReplyFormat with_tools(const ToolSyntax& syntax, bool is_thinking = false) {
  static const std::vector<Json> tools = {
      tool("ls", Json::object()),
      tool("grep", Json::parse(R"({"properties": {"pattern": {"type": "string"}, "path": {"type": "string"},
                                                  "limit": {"type": "integer"}}, "required": ["pattern"]})")),
      tool("write", Json::parse(R"({"properties": {"text": {"type": "string"}, "path": {"type": "string"}}})")),
  };
  return {.syntax = &syntax, .tools = tools, .has_reasoning = true, .starts_in_reasoning = is_thinking};
}

// One line for each run of parts. A call is its name and arguments, and then "..." if it broke off. Also checks the
// order of a call's parts, and that its arguments are JSON exactly if it is complete.
Strings outline(const std::vector<ReplyPart>& parts) {
  Strings lines;
  std::optional<std::string> arguments;
  Kind previous = Kind::kCallEnd;
  for (const auto& [kind, text, end] : parts) {
    if (kind == Kind::kThinkMarkup) continue;
    const bool ends_call = kind == Kind::kCallEnd || kind == Kind::kCallBreak;
    if (arguments.has_value() != (ends_call || kind == Kind::kArguments)) return {"out of order"};
    if (kind == Kind::kCallStart) {
      lines.push_back(text + ' ');
      arguments = "";
    } else if (ends_call) {
      if (Json::parse(*arguments, nullptr, false).is_object() != (kind == Kind::kCallEnd)) return {"out of order"};
      lines.back() += *arguments + (kind == Kind::kCallBreak ? "..." : "");
      arguments.reset();
    } else if (arguments) {
      *arguments += text;
    } else {
      if (kind != previous) lines.emplace_back(kind == Kind::kText ? "text: " : "reasoning: ");
      lines.back() += text;
    }
    previous = kind;
  }
  return arguments ? Strings{"out of order"} : lines;
}

// In pieces of `next_size()` bytes, or more to end a character.
template <typename Size>
Strings parse_in_pieces(const ReplyFormat& format, std::string_view text, Ending ending, Size next_size) {
  ReplyParser parser(format);
  std::vector<ReplyPart> parts;
  const auto keep = [&](const std::vector<ReplyPart>& more) { parts.insert(parts.end(), more.begin(), more.end()); };
  while (!text.empty()) {
    size_t size = std::min<size_t>(next_size(), text.size());
    while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
    keep(parser.push(text.substr(0, size)));
    text.remove_prefix(size);
  }
  keep(parser.push({}, ending));
  return outline(parts);
}

// Whole and character by character, which must agree.
Strings parse(const ReplyFormat& format, std::string_view text, Ending ending = Ending::kEndOfTurn) {
  Strings whole = outline(ReplyParser(format).push(text, ending));
  EXPECT_EQ(parse_in_pieces(format, text, ending, [] { return 1; }), whole) << text;
  return whole;
}

Strings parse(const ToolSyntax& syntax, std::string_view text, Ending ending = Ending::kEndOfTurn) {
  return parse(with_tools(syntax), text, ending);
}

// As the syntax's templates write it.
std::string spell(const ToolSyntax& syntax, std::string_view name, const Json& arguments) {
  std::string call;
  if (syntax.is_xml()) {
    call = std::format("{}{}{}\n", syntax.call_open, name, syntax.name_close);
    for (const auto& [key, value] : arguments.items()) {
      call +=
          std::format("{0}{1}{2}{3}{4}{3}{5}\n", syntax.parameter_open, key, syntax.name_close, syntax.value_padding,
                      value.is_string() ? value.get<std::string>() : value.dump(), syntax.parameter_close);
    }
    call += syntax.call_close;
  } else {
    call = std::format(R"({{"name": "{}", "{}": {}}})", name, syntax.arguments_key, arguments.dump());
  }
  return syntax.wrapper_open.empty() ? call
                                     : std::format("{}\n{}\n{}", syntax.wrapper_open, call, syntax.wrapper_close);
}

TEST(Reasoning, IsSeparatedWithoutItsTagsAndBlankLines) {
  EXPECT_THAT(parse({.has_reasoning = true}, "\n<think>\na\n\nb\n</think>\n\n  c\n"),
              ElementsAre("reasoning: a\n\nb", "text:   c\n"));
  EXPECT_THAT(parse({.starts_in_reasoning = true}, "a\n</think> b"), ElementsAre("reasoning: a", "text: b"));
  EXPECT_THAT(parse({.has_reasoning = true}, "<think>\n\n</think>\n\n"), IsEmpty());
  EXPECT_THAT(parse({.starts_in_reasoning = true}, "a</thi", Ending::kCutOff), ElementsAre("reasoning: a"));
}

TEST(Reasoning, DropsTagsThatThePromptHasWrittenAlready) {
  EXPECT_THAT(parse({.starts_in_reasoning = true}, "<think>\na</think>b"), ElementsAre("reasoning: a", "text: b"));
  EXPECT_THAT(parse({.has_reasoning = true}, "</think>\n\nb"), ElementsAre("text: b"));
}

TEST(Reasoning, TagsAreTextInAnAnswerAndForAModelThatDoesNotThink) {
  EXPECT_THAT(parse({.has_reasoning = true}, " use <think>a</think>"), ElementsAre("text:  use <think>a</think>"));
  EXPECT_THAT(parse(ReplyFormat{}, "\n<think>a</think> <to", Ending::kCutOff),
              ElementsAre("text: \n<think>a</think> <to"));
}

TEST(Reasoning, EndsWhereACallBegins) {
  const ReplyFormat format = with_tools(kQwenXml, true);
  const std::string reply = "look\n<tool_call>\n<function=ls>\n</function>\n</tool_call>";
  EXPECT_THAT(parse(format, reply), ElementsAre("reasoning: look", "ls {}"));
  EXPECT_THAT(parse(format, reply + "\n</think>\n\nok"), ElementsAre("reasoning: look", "ls {}", "text: ok"));
}

TEST(Reasoning, MayTalkAboutCalls) {
  EXPECT_THAT(parse(with_tools(kQwenXml, true), "the <tool_call> tag is XML</think>ok"),
              ElementsAre("reasoning: the <tool_call> tag is XML", "text: ok"));
  for (const std::string talk : {"write <tool_call><function=ls> first", "<tool_call>\n<function=...>\n</function>",
                                 "in <tool_call></tool_call> tags", "so\n<function=ls>\n</function>"}) {
    EXPECT_THAT(parse(with_tools(kQwenXml, true), talk + "</think>"), ElementsAre("reasoning: " + talk));
  }
  const std::string format = "<tool_call>\n{\"name\": <function-name>, \"arguments\": <args>}\n</tool_call>";
  EXPECT_THAT(parse(with_tools(kHermesJson, true), format), ElementsAre("reasoning: " + format));
}

TEST(Prefill, SetsTheStateAndIsNotRepeated) {
  ReplyFormat format = with_tools(kHermesJson, true);
  format.prefill = "so";
  EXPECT_THAT(parse(format, " far\n</think>ok"), ElementsAre("reasoning:  far", "text: ok"));
  format.prefill = "so\n</think>\n\nIt is ";
  EXPECT_THAT(parse(format, " </think>"), ElementsAre("text:  </think>"));
  format.prefill = R"(</think><tool_call>{"name": "grep", "arguments": {"pa)";
  EXPECT_THAT(parse(format, R"(th": "."}}</tool_call>)"), ElementsAre(R"(grep {"path":"."})"));
}

TEST(Calls, AreFoundAmongText) {
  for (const ToolSyntax* syntax : kSyntaxes) {
    const std::string reply = std::format("Well:\n\n{}\n{}\n\nDone.", spell(*syntax, "ls", Json::object()),
                                          spell(*syntax, "grep", {{"path", "é"}, {"limit", 2}, {"pattern", "1"}}));
    EXPECT_THAT(parse(*syntax, reply),
                ElementsAre("text: Well:", "ls {}", R"(grep {"path":"é","limit":2,"pattern":"1"})", "text: \nDone."));
  }
}

TEST(Calls, OfUnknownToolsGoToTheClientWhichTellsTheModel) {
  for (const ToolSyntax* syntax : kSyntaxes) {
    EXPECT_THAT(parse(*syntax, spell(*syntax, "mcp__a.b-c", {{"n", 1}})), ElementsAre(R"(mcp__a.b-c {"n":1})"));
  }
}

TEST(Calls, MayShareAWrapper) {
  EXPECT_THAT(parse(kMiniMaxXml,
                    R"(<minimax:tool_call><invoke name="a"></invoke><invoke name="b"></invoke></minimax:tool_call>)"),
              ElementsAre("a {}", "b {}"));
  EXPECT_THAT(parse(kHermesJson, R"(<tool_call>[{"name": "a", "arguments": {}}, {"name": "ls"}]</tool_call>)"),
              ElementsAre("a {}", "ls {}"));
  EXPECT_THAT(parse(kLlamaJson, R"({"name": "a", "parameters": {}}; {"name": "b", "parameters": {}})"),
              ElementsAre("a {}", "b {}"));
}

TEST(Calls, SurviveMissingAndDoubledTags) {
  for (const char* reply : {
           "<function=grep>\n<parameter=path>\n.\n</parameter>\n</function>\n</tool_call>",
           "<tool_call>\n<tool_call>\n<function=grep><parameter=path>.</parameter></function></tool_call>",
           "<tool_call>\n<function=grep>\n<parameter=path>\n.\n</parameter>\n</tool_call>",
           "<tool_call>\n<function=grep>\n<parameter=path>\n.\n</function>\n</tool_call>\n",
           "<tool_call>\n<function=grep>\n<parameter=path>\n.\n</parameter>\n",
           "<tool_call>\r\n<function=grep>\r\n<parameter=path>\r\n.\r\n</parameter>\r\n</function>\r\n</tool_call>",
       }) {
    EXPECT_THAT(parse(kQwenXml, reply), ElementsAre(R"(grep {"path":"."})")) << reply;
  }
  EXPECT_THAT(parse(kQwenXml, "ok\n<tool_call>\n</tool_call>\n<tool_call>\n"), ElementsAre("text: ok"));
}

TEST(Calls, SurviveSlipsInJson) {
  for (const char* call : {
           R"({"arguments": {"limit": "20"}, "name": "grep"})",
           R"({"type": "function", "name": "grep", "parameters": {"limit": 20.0}, "id": [1]})",
           R"({"name": "grep", "arguments": "{\"limit\": 20}"})",
           R"({'name': 'grep', 'arguments': {'limit': 20,},})",
           R"({"name": "grep", "arguments": {"limit": 20})",
           R"({"name": "grep", "arguments": {"limit": 20}}})",
       }) {
    EXPECT_THAT(parse(kHermesJson, std::format("<tool_call>\n{}\n</tool_call>", call)),
                ElementsAre(R"(grep {"limit":20})"));
    EXPECT_THAT(parse(kLlamaJson, call), ElementsAre(R"(grep {"limit":20})")) << call;
  }
  EXPECT_THAT(parse(kHermesJson, R"({"name": "ls", "arguments": null})"), ElementsAre("ls {}"));
  EXPECT_THAT(parse(kLlamaJson, "{\"name\": \"a\", \"parameters\": {\"s\": \"\n\\d\\u20ac\\ud83d\\ude00\\ud83d!\"}}"),
              ElementsAre("a {\"s\":\"\\n\\\\d€\U0001F600\uFFFD!\"}"));
}

TEST(Calls, AreNotMadeOfAnswersThatResembleThem) {
  for (const std::string answer : {R"({"name": "Bob", "age": 3})", R"({"name": "Bob"})", R"({"parameters": {"a": 1}})",
                                   "[1, 2]", "a <b> {c}", "Like so:\n{\"name\": \"f\", \"parameters\": {}}"}) {
    for (const ToolSyntax* syntax : kSyntaxes) EXPECT_THAT(parse(*syntax, answer), ElementsAre("text: " + answer));
  }
  const std::string example = "Like so:\n{\"name\": \"ls\", \"arguments\": {}}";
  EXPECT_THAT(parse(kHermesJson, example), ElementsAre("text: " + example));
}

TEST(Calls, ThatAreMalformedBreakOffAndHarmNoOther) {
  const std::string next = "\n</tool_call>\n" + spell(kHermesJson, "ls", Json::object());
  EXPECT_THAT(parse(kHermesJson, R"(<tool_call>{"name": "write", "arguments": {"text": "a "b" c"}})" + next),
              ElementsAre(R"(write {"text":"a "...)", "ls {}"));
  EXPECT_THAT(parse(kHermesJson, R"(<tool_call>{"name": "write", "arguments": {"text": "a"} b"}})" + next),
              ElementsAre(R"(write {"text":"a"...)", "ls {}"));
  EXPECT_THAT(parse(kHermesJson, R"(<tool_call>{"name": "write", "arguments": 1})" + next),
              ElementsAre("write ...", "ls {}"));
  EXPECT_THAT(parse(kQwenXml, "<tool_call>\n<function=grep>\npath=.\n</function>\n</tool_call>\nok"),
              ElementsAre("grep ...", "text: ok"));
}

TEST(Calls, ThatAreCutOffAnywhereLeakNothingAndLoseNothing) {
  const Json arguments = {{"path", "a b"}, {"limit", 20}, {"pattern", "c\nd"}};
  const std::string complete = "grep " + arguments.dump();
  for (const ToolSyntax* syntax : kSyntaxes) {
    const std::string call = spell(*syntax, "grep", arguments);
    for (size_t size = 3; size <= call.size(); ++size) {
      const Strings lines = parse(*syntax, "ok\n" + call.substr(0, size), Ending::kCutOff);
      ASSERT_THAT(lines, ::testing::AnyOf(ElementsAre("text: ok"), ElementsAre("text: ok", ::testing::_))) << size;
      if (lines.size() == 1 || lines[1] == complete) continue;
      ASSERT_TRUE(lines[1].ends_with("...")) << lines[1];
      EXPECT_TRUE(complete.starts_with(lines[1].substr(0, lines[1].size() - 3))) << lines[1];
    }
    EXPECT_THAT(parse(*syntax, call, Ending::kCutOff), ElementsAre(complete));
  }
}

TEST(Calls, AreIncompleteIfTheTurnEndsInsideAValue) {
  EXPECT_THAT(parse(kQwenXml, "<tool_call>\n<function=write>\n<parameter=text>\nab"),
              ElementsAre(R"(write {"text":"ab...)"));
}

TEST(Arguments, StreamAsTheyCome) {
  const std::string text(100, 'x');
  for (const Json& type : {Json("string"), Json::array({"string", "null"})}) {
    for (const ToolSyntax* syntax : kSyntaxes) {
      const ReplyFormat format{.syntax = syntax, .tools = {tool("f", {{"properties", {{"a", {{"type", type}}}}}})}};
      const std::string call = spell(*syntax, "f", {{"a", text}});
      const std::vector<ReplyPart> parts = ReplyParser(format).push(call.substr(0, call.find(text) + text.size()));
      ASSERT_EQ(parts.size(), 2);
      EXPECT_EQ(parts[1].text, R"({"a":")" + text);
    }
  }
}

// A schema, a value as the model writes it, and its JSON.
using Typing = std::array<std::string_view, 3>;

void expect_typing(const ToolSyntax& syntax, const Typing& row) {
  const auto& [schema, written, json] = row;
  Json parameters = Json::parse(R"({"$defs": {"n": {"type": "integer"}, "s": {"$ref": "#/$defs/t"},
      "t": {"type": "string"}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "string"}]}}})");
  parameters["properties"]["a"] = Json::parse(schema);
  std::string call = spell(syntax, "f", {{"a", syntax.is_xml() ? Json(written) : Json(777)}});
  if (!syntax.is_xml()) call.replace(call.find("777"), 3, written);
  EXPECT_THAT(parse({.syntax = &syntax, .tools = {tool("f", parameters)}}, call),
              ElementsAre(std::format(R"(f {{"a":{}}})", json)))
      << schema;
}

TEST(Arguments, TakeTheirTypesFromTheSchemaInXml) {
  constexpr Typing kRows[] = {
      {R"({"type": "string"})", "1", R"("1")"},
      {R"({"type": "string"})", "null", R"("null")"},
      {R"({"type": "string"})", R"( "a" )", R"(" \"a\" ")"},
      {R"({"type": "string"})", "", R"("")"},
      {R"({"type": "integer"})", " 20.0\n", "20"},
      {R"({"type": "integer"})", R"("20")", "20"},
      {R"({"type": "integer"})", "many", R"("many")"},
      {R"({"type": "integer"})", "123456789012345678901234567890", "123456789012345678901234567890"},
      {R"({"type": "number"})", "20.0", "20.0"},
      {R"({"type": "number"})", "1e999", R"("1e999")"},
      {R"({"type": "boolean"})", "True", "true"},
      {R"({"type": ["string", "null"]})", "None", "null"},
      {R"({"type": ["string", "null"]})", "none", R"("none")"},
      {R"({"type": ["string", "null"]})", "1", R"("1")"},
      {R"({"type": ["string", "null"]})", "[1]", R"("[1]")"},
      {R"({"type": "string", "nullable": true})", "null", "null"},
      {R"({"type": ["string", "integer"]})", "7", "7"},
      {R"({"type": ["string", "integer"]})", "007", R"("007")"},
      {R"({"type": ["string", "integer"]})", "1.10", R"("1.10")"},
      {R"({"oneOf": [{"type": "string"}, {"type": "array"}]})", R"(["a", 1])", R"(["a",1])"},
      {R"({"oneOf": [{"type": "string"}, {"type": "array"}]})", "[a-z]+", R"("[a-z]+")"},
      {R"({"enum": ["1", 2]})", "1", R"("1")"},
      {R"({"enum": ["1", 2]})", "2", "2"},
      {R"({"const": "true"})", "true", R"("true")"},
      {R"({"allOf": [{"minLength": 1}, {"$ref": "#/$defs/s"}]})", "1", R"("1")"},
      {R"({"$ref": "#/$defs/loop"})", "1", R"("1")"},
      {R"({"items": {"$ref": "#/$defs/n"}})", "['1', 2, None,]", "[1,2,null]"},
      {R"({"$ref": "#/nowhere", "type": 5, "anyOf": 1})", "1", "1"},
      {"true", R"({"b": [False]})", R"({"b":[false]})"},
      {"{}", "a", R"("a")"},
  };
  for (const Typing& row : kRows) {
    expect_typing(kQwenXml, row);
    expect_typing(kMiniMaxXml, row);
  }
}

TEST(Arguments, TakeTheirTypesFromTheSchemaInJson) {
  constexpr Typing kRows[] = {
      {R"({"type": "string"})", "1.10", R"("1.10")"},
      {R"({"type": "boolean"})", R"("false")", "false"},
      {R"({"type": "integer"})", R"("many")", R"("many")"},
      {R"({"type": ["string", "integer"]})", R"("7")", R"("7")"},
      {R"({"type": "array"})", R"("[\"a\"]")", R"(["a"])"},
      {R"({"prefixItems": [{"type": "string"}], "items": {"$ref": "#/$defs/n"}})", R"([1, "2"])", R"(["1",2])"},
      {R"({"additionalProperties": {"type": "number"}})", R"({"b": "1.5"})", R"({"b":1.5})"},
      {"{}", R"("1")", R"("1")"},
  };
  for (const Typing& row : kRows) expect_typing(kHermesJson, row);
}

TEST(Arguments, NestedTooDeeplyBreakOff) {
  const Strings lines = parse(kLlamaJson, R"({"name": "f", "parameters": {"a": )" + std::string(1000, '['));
  EXPECT_THAT(lines, ElementsAre(R"(f {"a":)" + std::string(JsonReader::kMostDepth - 1, '[') + "..."));
}

void expect_file_survives(const ToolSyntax& syntax, const std::string& text) {
  for (const Json& arguments : {Json{{"text", text}, {"path", "p"}}, Json{{"path", "p"}, {"text", text}}}) {
    const std::string call = spell(syntax, "write", arguments);
    const std::string line = "write " + arguments.dump();
    EXPECT_THAT(parse(syntax, call), ElementsAre(line));
    EXPECT_THAT(parse(syntax, std::format("{0}\n{0}\nok", call)), ElementsAre(line, line, "text: ok"));
  }
}

TEST(Files, SurviveWithBlanksAndMarkup) {
  for (const ToolSyntax* syntax : kSyntaxes) {
    const std::string example = spell(*syntax, "write", {{"text", "a"}, {"path", "b"}});
    for (const std::string& text : Strings{
             "\n\n  a \t\n\n",
             "\r\na\r\n",
             "a\r",
             std::string("\0\x1B\\n\"", 5),
             "<think>a</think>",
             "</parameter>",
             "a\n</parameter>\nb",
             "a\n</function>\n</tool_call>\n</invoke>\n</minimax:tool_call>",
             std::format("a\n</parameter>\n{}\n{}\nb", syntax->call_close, syntax->wrapper_close),
             std::format("{}path{}", syntax->parameter_open, syntax->name_close),
             example,
             std::format("Calls:\n```\n{0}\n{0}\n```\n", example),
             spell(*syntax, "write", {{"text", example}}),
         }) {
      expect_file_survives(*syntax, text);
    }
  }
}

// If any of these were read again with each byte, the test would take minutes.
TEST(ReplyParser, ReadsLongRunsThatStayUndecided) {
  const auto many = [](std::string_view part) {
    std::string text;
    while (text.size() < 200'000) text += part;
    return text;
  };
  const std::string blanks = many("\n");
  EXPECT_TRUE(parse(kHermesJson, "a" + blanks + "b") == Strings{"text: a" + blanks + "b"});
  EXPECT_THAT(parse(kLlamaJson, R"({"parameters": {)" + blanks + R"(}, "name": "ls"})"), ElementsAre("ls {}"));
  const Json quoting = {{"text", many("<parameter=a>\n</parameter>\n</function>\n")}};
  EXPECT_TRUE(parse(kQwenXml, spell(kQwenXml, "write", quoting)) == Strings{"write " + quoting.dump()});
  const std::string calls = many(spell(kQwenXml, "write", {{"text", "<parameter=a>"}}));
  EXPECT_THAT(parse(kQwenXml, calls), ::testing::Each(R"(write {"text":"<parameter=a>"})"));
}

rc::Gen<std::string> joined(const Strings& alphabet) {
  return rc::gen::map(rc::gen::container<Strings>(rc::gen::elementOf(alphabet)), [](const Strings& parts) {
    std::string text;
    for (const std::string& part : parts) text += part;
    return text;
  });
}

size_t any_size() { return *rc::gen::resize(100, rc::gen::inRange<size_t>(1, 12)); }

TEST(Files, SurviveHoweverTheyAreCut) {
  const Strings alphabet = {"a",
                            "é",
                            "1",
                            " ",
                            "\n",
                            "\r",
                            "\"",
                            "'",
                            "\\",
                            "{",
                            "}",
                            "<",
                            "</",
                            "</think>",
                            "null",
                            "</parameter>.",
                            "</function>.",
                            "</invoke>.",
                            "<tool_call>",
                            "</tool_call>."};
  for (const ToolSyntax* syntax : kSyntaxes) {
    EXPECT_TRUE(rc::check([&] {
      const Json arguments = {{"text", *joined(alphabet)}, {"path", *joined(alphabet)}};
      const std::string reply = "hm\n</think>\n\n" + spell(*syntax, "write", arguments);
      RC_ASSERT(parse_in_pieces(with_tools(*syntax, true), reply, Ending::kEndOfTurn, any_size) ==
                (Strings{"reasoning: hm", "write " + arguments.dump()}));
    }));
  }
}

TEST(ReplyParser, GivesTheSameWellFormedResultHoweverAnyTextIsCut) {
  for (const ToolSyntax* syntax : kSyntaxes) {
    Strings alphabet = {"a",
                        "é",
                        " ",
                        "\n",
                        "\r\n",
                        "<",
                        "{",
                        "}",
                        "[",
                        "]",
                        ",",
                        "\"",
                        "\\",
                        "\\ud83d",
                        "20",
                        "None",
                        "<think>",
                        "</think>",
                        std::string(syntax->wrapper_open),
                        std::string(syntax->wrapper_close)};
    const std::string call = spell(*syntax, "grep", {{"path", "p"}, {"limit", 1}, {"more", {1, "b"}}});
    alphabet.insert(alphabet.end(), {R"({"arguments": {)", R"(, "name": "ls")", call});
    for (size_t at = call.find_first_of("<\"", 1); at != std::string::npos; at = call.find_first_of("<\"", at + 1)) {
      alphabet.insert(alphabet.end(), {call.substr(0, at), call.substr(at)});
    }
    const ReplyFormat formats[] = {with_tools(*syntax), with_tools(*syntax, true)};
    EXPECT_TRUE(rc::check([&] {
      for (int round = 0; round < 10; ++round) {
        const std::string text = *rc::gen::scale(0.2, joined(alphabet));
        const Ending ending = *rc::gen::element(Ending::kEndOfTurn, Ending::kCutOff);
        const ReplyFormat& format = formats[round % 2];
        const Strings whole = outline(ReplyParser(format).push(text, ending));
        RC_ASSERT(whole != Strings{"out of order"});
        RC_ASSERT(parse_in_pieces(format, text, ending, any_size) == whole);
      }
    }));
  }
}

}  // namespace
}  // namespace brasa
