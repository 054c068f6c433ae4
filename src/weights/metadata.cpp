#include "weights/metadata.h"

#include <type_traits>
#include <variant>
#include <vector>

#include "weights/gguf_encoding.h"

namespace brasa {
namespace {

// GGUF's value types, in the order of their ids.
enum class Tag : uint32_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kArray,
  kUint64,
  kInt64,
  kFloat64,
};

template <class T>
constexpr bool kIsString = std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>;

template <class T>
constexpr Tag tag_of() {
  if (kIsString<T>) return Tag::kString;
  if (std::is_same_v<T, bool>) return Tag::kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? Tag::kFloat32 : Tag::kFloat64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? Tag::kInt8 : Tag::kUint8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? Tag::kInt16 : Tag::kUint16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? Tag::kInt32 : Tag::kUint32;
  return std::is_signed_v<T> ? Tag::kInt64 : Tag::kUint64;
}

// A stored value, widened.
using Scalar = std::variant<int64_t, uint64_t, double, bool, std::string_view>;
constexpr std::string_view kScalarKinds[] = {"an integer", "an integer", "a float", "a boolean", "a string"};

Scalar read_scalar(GgufDecoder& decoder, Tag tag, std::string_view key) {
  switch (tag) {
    case Tag::kUint8:
      return int64_t{decoder.read<uint8_t>()};
    case Tag::kInt8:
      return int64_t{decoder.read<int8_t>()};
    case Tag::kUint16:
      return int64_t{decoder.read<uint16_t>()};
    case Tag::kInt16:
      return int64_t{decoder.read<int16_t>()};
    case Tag::kUint32:
      return int64_t{decoder.read<uint32_t>()};
    case Tag::kInt32:
      return int64_t{decoder.read<int32_t>()};
    case Tag::kUint64:
      return decoder.read<uint64_t>();
    case Tag::kInt64:
      return decoder.read<int64_t>();
    case Tag::kFloat32:
      return double{decoder.read<float>()};
    case Tag::kFloat64:
      return decoder.read<double>();
    case Tag::kBool:
      return decoder.read<uint8_t>() != 0;
    case Tag::kString:
      return decoder.read_string();
    case Tag::kArray:
      throw Error("the metadata key {} holds an array, not a single value", key);
  }
  throw Error("the metadata key {} has the unknown type {}", key, static_cast<uint32_t>(tag));
}

void skip_value(GgufDecoder& decoder, std::string_view key) {
  // Over 60 times the largest vocabulary.
  constexpr uint64_t kMaxElements = 1 << 24;
  Tag tag = decoder.read<Tag>();
  uint64_t count = 1;
  if (tag == Tag::kArray) {
    tag = decoder.read<Tag>();
    count = decoder.read<uint64_t>();
    if (tag == Tag::kArray) throw Error("the metadata key {} holds nested arrays, which are not supported", key);
    if (count > kMaxElements) {
      throw Error("the metadata key {} has {} elements; the limit is {}", key, count, kMaxElements);
    }
  }
  for (; count > 0; --count) read_scalar(decoder, tag, key);
}

[[noreturn]] void throw_wrong_kind(std::string_view key, const Scalar& found, const Scalar& wanted) {
  throw Error("the metadata key {} holds {}, not {}", key, kScalarKinds[found.index()], kScalarKinds[wanted.index()]);
}

template <class Kind>
Kind expect(const Scalar& scalar, std::string_view key) {
  if (!std::holds_alternative<Kind>(scalar)) throw_wrong_kind(key, scalar, Kind());
  return std::get<Kind>(scalar);
}

template <class T, class Integer>
T narrow(Integer value, std::string_view key) {
  if constexpr (std::is_integral_v<T>) {
    if (!std::in_range<T>(value)) throw Error("the metadata key {} holds {}, which is out of range", key, value);
  }
  return static_cast<T>(value);
}

template <class T>
T convert(const Scalar& scalar, std::string_view key) {
  if constexpr (kIsString<T>) {
    return T(expect<std::string_view>(scalar, key));
  } else if constexpr (std::is_same_v<T, bool>) {
    return expect<bool>(scalar, key);
  } else {
    if (const auto* value = std::get_if<uint64_t>(&scalar)) return narrow<T>(*value, key);
    if (std::is_integral_v<T> || std::holds_alternative<int64_t>(scalar)) {
      return narrow<T>(expect<int64_t>(scalar, key), key);
    }
    return static_cast<T>(expect<double>(scalar, key));
  }
}

template <class T>
void read_value(GgufDecoder& decoder, std::string_view key, T& value) {
  value = convert<T>(read_scalar(decoder, decoder.read<Tag>(), key), key);
}

template <class T>
void read_value(GgufDecoder& decoder, std::string_view key, std::vector<T>& values) {
  if (decoder.read<Tag>() != Tag::kArray) throw Error("the metadata key {} holds a single value, not an array", key);
  const Tag tag = decoder.read<Tag>();
  values.resize(decoder.read<uint64_t>());
  for (auto&& value : values) value = convert<T>(read_scalar(decoder, tag, key), key);
}

template <class T>
void append_scalar(std::string& bytes, const T& value) {
  if constexpr (kIsString<T>) {
    append_string(bytes, value);
  } else {
    append_number(bytes, value);
  }
}

template <class T>
void append_value(std::string& bytes, const T& value) {
  append_number(bytes, tag_of<T>());
  append_scalar(bytes, value);
}

template <class T>
void append_value(std::string& bytes, const std::vector<T>& values) {
  append_number(bytes, Tag::kArray);
  append_number(bytes, tag_of<T>());
  append_number<uint64_t>(bytes, values.size());
  for (const T& value : values) append_scalar(bytes, value);
}

}  // namespace

bool Metadata::is_array(std::string_view key) const {
  const auto entry = entries_.find(key);
  return entry != entries_.end() && GgufDecoder(entry->second.encoded).read<Tag>() == Tag::kArray;
}

template <class T>
std::optional<T> Metadata::find(std::string_view key) const {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) return std::nullopt;
  GgufDecoder decoder(entry->second.encoded);
  T value = {};
  read_value(decoder, key, value);
  return value;
}

template <class T>
void Metadata::set(std::string_view key, const T& value) {
  const auto encoded = std::make_shared<std::string>();
  append_value(*encoded, value);
  entries_[std::string(key)] = {.encoded = *encoded, .owner = encoded};
}

void Metadata::erase(std::string_view key) { entries_.erase(std::string(key)); }

Metadata Metadata::decode(GgufDecoder& decoder, uint64_t count, const std::shared_ptr<const void>& owner) {
  Metadata metadata;
  for (; count > 0; --count) {
    const std::string_view key = decoder.read_name();
    std::string_view encoded = decoder.rest();
    skip_value(decoder, key);
    encoded.remove_suffix(decoder.rest().size());
    if (!metadata.entries_.emplace(key, Value{.encoded = encoded, .owner = owner}).second) {
      throw Error("the metadata key {} appears twice", key);
    }
  }
  return metadata;
}

std::string Metadata::encode() const {
  std::string bytes;
  for (const auto& [key, value] : entries_) {
    append_string(bytes, key);
    bytes += value.encoded;
  }
  return bytes;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define BRASA_METADATA_TYPE(T)                                                   \
  template std::optional<T> Metadata::find(std::string_view) const;              \
  template std::optional<std::vector<T>> Metadata::find(std::string_view) const; \
  template void Metadata::set(std::string_view, const T&);                       \
  template void Metadata::set(std::string_view, const std::vector<T>&)
// NOLINTEND(bugprone-macro-parentheses)

BRASA_METADATA_TYPE(bool);
BRASA_METADATA_TYPE(uint8_t);
BRASA_METADATA_TYPE(int8_t);
BRASA_METADATA_TYPE(uint16_t);
BRASA_METADATA_TYPE(int16_t);
BRASA_METADATA_TYPE(uint32_t);
BRASA_METADATA_TYPE(int32_t);
BRASA_METADATA_TYPE(uint64_t);
BRASA_METADATA_TYPE(int64_t);
BRASA_METADATA_TYPE(float);
BRASA_METADATA_TYPE(double);
BRASA_METADATA_TYPE(std::string);
BRASA_METADATA_TYPE(std::string_view);

}  // namespace brasa
