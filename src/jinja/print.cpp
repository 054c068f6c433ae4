#include "jinja/print.h"

#include <charconv>
#include <cmath>
#include <cstdio>
#include <string>

#include "base/error.h"
#include "jinja/strings.h"

namespace brasa::jinja {
namespace {

// The shortest digits that read back as the same float.
void print_float(TextBuilder& out, double value) {
  if (std::isnan(value)) return out.append("nan");
  const double magnitude = std::abs(value);
  const bool fixed = magnitude == 0 || (magnitude >= 1e-4 && magnitude < 1e16);
  char digits[32];
  const auto notation = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  out.append({digits, std::to_chars(digits, std::end(digits), value, notation).ptr});
  if (fixed && value == std::trunc(value)) out.append(".0");
}

// The escapes that Python and JSON share.
bool escape_common(int32_t code, char quote, std::string& escape) {
  if (code == '\\' || code == quote) {
    escape = {'\\', static_cast<char>(code)};
  } else if (code == '\n' || code == '\r' || code == '\t') {
    escape = code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
  }
  return !escape.empty();
}

void print_quoted(TextBuilder& out, const Text& text) {
  const auto holds = [&](char byte) { return text.view().find(byte) != std::string_view::npos; };
  const char quote = holds('\'') && !holds('"') ? '"' : '\'';
  if (text.is_markup()) out.append("Markup(");
  out.append({&quote, 1});
  out.append_replacing(text, [&](int32_t code, std::string& escape) {
    if (!escape_common(code, quote, escape) && !is_printable(code)) encode_escaped(code, escape);
  });
  out.append({&quote, 1});
  if (text.is_markup()) out.append(")");
}

void print_repr(TextBuilder& out, const Value& value, int depth) {
  out.arena().charge_nested(depth);
  if (const auto* text = value.get<Text>()) {
    print_quoted(out, *text);
  } else if (const auto* flag = value.get<bool>()) {
    out.append(*flag ? "True" : "False");
  } else if (const auto* integer = value.get<int64_t>()) {
    out.append(std::to_string(*integer));
  } else if (const auto* huge = value.get<HugeInteger>()) {
    out.append(std::to_string(huge->value));
  } else if (const auto* number = value.get<double>()) {
    print_float(out, *number);
  } else if (const auto* list = value.get<List>()) {
    const bool tuple = list->kind() == List::Kind::kTuple;
    out.append(tuple ? "(" : "[");
    for (size_t i = 0; i < list->size(); ++i) {
      if (i > 0) out.append(", ");
      print_repr(out, (*list)[i], depth + 1);
    }
    out.append(!tuple ? "]" : list->size() == 1 ? ",)" : ")");
  } else if (const Dict* dict = value.dict()) {
    out.append("{");
    for (const auto& entry : dict->entries()) {
      if (&entry != dict->entries().data()) out.append(", ");
      print_repr(out, entry.key, depth + 1);
      out.append(": ");
      print_repr(out, entry.value, depth + 1);
    }
    out.append("}");
  } else if (const auto* space = value.get<Namespace>()) {
    out.append("<Namespace ");
    print_repr(out, space->attributes, depth + 1);
    out.append(">");
  } else if (value.is<None>() || value.is<Undefined>()) {
    out.append(value.is<None>() ? "None" : "Undefined");
  } else {
    // Python would print an address.
    out.append("<");
    out.append(value.type_name());
    out.append(">");
  }
}

class JsonWriter {
 public:
  JsonWriter(TextBuilder& out, const JsonStyle& style) : out_(out), arena_(out.arena()), style_(style) {}

  void write(const Value& value, int depth) {
    arena_.charge_nested(depth);
    if (const auto* text = value.get<Text>()) {
      write_string(*text);
    } else if (const auto* list = value.get<List>()) {
      write_container("[]", list->size(), depth, [&](size_t i) { write((*list)[i], depth + 1); });
    } else if (const Dict* dict = value.dict()) {
      write_object(*dict, depth);
    } else {
      write_scalar(value);
    }
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is<None>()) return out_.append("null");
    if (value.is<bool>()) return out_.append(value.truthy() ? "true" : "false");
    const auto number = value.number();
    if (!number) value.fail_expected("a value that JSON can hold");
    if (std::isfinite(*number)) return print(out_, value);
    out_.append(std::isnan(*number) ? "NaN" : *number > 0 ? "Infinity" : "-Infinity");
  }

  static void escape_utf16(int32_t code, std::string& escape) {
    if (code >= 0x10000) {
      escape_utf16(0xD800 + ((code - 0x10000) >> 10), escape);
      code = 0xDC00 + (code & 0x3FF);
    }
    char unit[16];
    escape.append(unit, std::snprintf(unit, sizeof unit, "\\u%04x", code));
  }

  void write_string(const Text& text) {
    out_.append("\"");
    out_.append_replacing(text, [&](int32_t code, std::string& escape) {
      if (escape_common(code, '"', escape)) return;
      if (code == '\b' || code == '\f') {
        escape = code == '\b' ? "\\b" : "\\f";
      } else if (code < ' ' || (style_.ensure_ascii && code > '~')) {
        escape_utf16(code, escape);
      }
    });
    out_.append("\"");
  }

  void write_object(const Dict& dict, int depth) {
    List order = List::range(0, 1, dict.size());
    if (style_.sort_keys) {
      ArenaVector<Dict::Entry> keyed;
      for (const Value& index : order)
        keyed.push_back(arena_, {.key = dict.entries()[keyed.size()].key, .value = index});
      order = sort_by_key(arena_, keyed.items());
    }
    write_container("{}", dict.size(), depth, [&](size_t i) {
      const auto& [key, value] = dict.entries()[order[i].to_integer()];
      if (const auto* text = key.get<Text>()) {
        write_string(*text);
      } else {
        out_.append("\"");
        write_scalar(key);
        out_.append("\"");
      }
      out_.append(style_.key_separator);
      write(value, depth + 1);
    });
  }

  template <class ItemWriter>
  void write_container(std::string_view brackets, size_t size, int depth, ItemWriter write_item) {
    out_.append(brackets.substr(0, 1));
    for (size_t i = 0; i < size; ++i) {
      if (i > 0) out_.append(style_.item_separator);
      start_line(depth + 1);
      write_item(i);
    }
    if (size > 0) start_line(depth);
    out_.append(brackets.substr(1));
  }

  void start_line(int depth) {
    if (!style_.indent) return;
    out_.append("\n");
    for (int i = 0; i < depth; ++i) out_.append(*style_.indent);
  }

  TextBuilder& out_;
  Arena& arena_;
  const JsonStyle& style_;
};

// One conversion of the % operator: %[flags][width][.precision]type.
struct Conversion {
  std::string_view flags;
  int width = 0;
  int precision = -1;
  char type = 0;
  size_t size = 0;  // bytes, without the %
};

Conversion parse_conversion(std::string_view text) {
  constexpr int kMaxWidth = 1000;
  Conversion conversion{.flags = text.substr(0, text.find_first_not_of("-+ 0"))};
  const char* end = text.data() + text.size();
  const char* at = std::from_chars(text.data() + conversion.flags.size(), end, conversion.width).ptr;
  if (at != end && *at == '.') {
    conversion.precision = 0;
    at = std::from_chars(at + 1, end, conversion.precision).ptr;
  }
  if (at == end) throw Error("a % format is incomplete");
  if (std::max(conversion.width, conversion.precision) > kMaxWidth)
    throw Error("a % format is over {} wide", kMaxWidth);
  conversion.type = *at;
  conversion.size = at + 1 - text.data();
  return conversion;
}

void print_converted(TextBuilder& out, const Conversion& conversion, const Value& value) {
  Arena& arena = out.arena();
  if (conversion.type == 's' || conversion.type == 'r') {
    TextBuilder whole(arena);
    conversion.type == 's' ? print(whole, value) : print_repr(whole, value, 0);
    Text text = whole.finish();
    if (conversion.precision >= 0) text = text.substr(0, offset_of(arena, text.view(), conversion.precision));
    const std::string padding(std::max<int64_t>(0, conversion.width - length(arena, text)), ' ');
    const bool left = conversion.flags.find('-') != std::string_view::npos;
    if (!left) out.append(padding);
    out.append(text);
    if (left) out.append(padding);
    return;
  }
  if (conversion.type != 'd' && conversion.type != 'f') throw Error("a % format other than s, r, d or f");
  const bool whole = conversion.type == 'd';
  long double number = whole ? std::trunc(value.to_number()) + 0.0 : value.to_number();  // -0 + 0 is 0
  if (const auto integer = value.integer(); whole && integer) number = *integer;
  const std::string pattern = std::string("%").append(conversion.flags).append("*.*Lf");
  char digits[2048];  // the widest conversion and the largest float
  std::snprintf(digits, sizeof digits, pattern.c_str(), conversion.width, whole ? 0 : conversion.precision, number);
  out.append(digits);
}

}  // namespace

void print(TextBuilder& out, const Value& value) {
  if (const auto* text = value.get<Text>()) {
    out.append(*text);
  } else if (!value.is<Undefined>()) {
    print_repr(out, value, 0);
  }
}

Text str(Arena& arena, const Value& value) {
  if (const auto* text = value.get<Text>()) return *text;
  TextBuilder out(arena);
  print(out, value);
  return out.finish();
}

Text to_json(Arena& arena, const Value& value, const JsonStyle& style) {
  TextBuilder out(arena);
  JsonWriter(out, style).write(value, 0);
  return out.finish();
}

Text format_percent(Arena& arena, const Text& format, const Value& operand) {
  const auto* list = operand.get<List>();
  const bool several = list != nullptr && list->kind() == List::Kind::kTuple;
  const List values = several ? *list : make_tuple(arena, {&operand, 1});
  TextBuilder out(arena);
  size_t used = 0;
  Text rest = format;
  for (size_t at = 0; (at = find(arena, rest.view(), "%")) != std::string_view::npos;) {
    out.append(rest.substr(0, at));
    const Conversion conversion = parse_conversion(rest.view().substr(at + 1));
    arena.charge(conversion.size);
    if (conversion.type == '%' && conversion.size == 1) {
      out.append(rest.substr(at, 1));
    } else {
      if (used == values.size()) throw Error("too few values for a % format");
      print_converted(out, conversion, values[used++]);
    }
    rest = rest.substr(at + 1 + conversion.size);
  }
  // Python lets a format ignore an operand that it could have subscripted.
  const bool may_ignore = !several && (list != nullptr || operand.dict() != nullptr || operand.is<Undefined>());
  if (used < values.size() && !may_ignore) throw Error("too many values for a % format");
  out.append(rest);
  return out.finish();
}

}  // namespace brasa::jinja
