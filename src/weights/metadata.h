#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace brasa {

class GgufDecoder;

// A GGUF file's keys and typed values. Values stay in the file's encoding until they are asked for, and copies of a
// Metadata share them.
//
// T is bool, a fixed-width integer, float, double, std::string, std::string_view, or a std::vector of one of these.
// A string_view lasts as long as its entry.
class Metadata {
 public:
  bool contains(std::string_view key) const { return entries_.contains(key); }
  bool is_array(std::string_view key) const;
  size_t size() const { return entries_.size(); }

  // Nothing if the key is absent. An integer of any stored width converts to any T that holds it, floats included.
  // A value of another kind, or an integer out of T's range, is an Error that names the key.
  template <class T>
  std::optional<T> find(std::string_view key) const;

  template <class T>
  T get(std::string_view key) const {
    std::optional<T> value = find<T>(key);
    if (!value) throw Error("the metadata key {} is missing", key);
    return *std::move(value);
  }
  template <class T>
  T get(std::string_view key, T fallback) const {
    return find<T>(key).value_or(std::move(fallback));
  }

  // Adds or replaces a key. T decides the stored type, which llama.cpp checks: uint32_t is GGUF's UINT32, and so on.
  template <class T>
  void set(std::string_view key, const T& value);
  void set(std::string_view key, const char* value) { set(key, std::string_view(value)); }
  void erase(std::string_view key);

  // Reads and checks `count` entries. They point into the decoder's bytes, which `owner` keeps alive.
  static Metadata decode(GgufDecoder& decoder, uint64_t count, const std::shared_ptr<const void>& owner);
  // The entries as a GGUF file holds them, sorted by key.
  std::string encode() const;

 private:
  struct Value {
    std::string_view encoded;  // the type tag, then the value
    std::shared_ptr<const void> owner;
  };

  std::map<std::string, Value, std::less<>> entries_;
};

}  // namespace brasa
