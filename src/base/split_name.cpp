#include "base/split_name.h"

#include <algorithm>
#include <cctype>
#include <format>

namespace brasa {

std::vector<std::string> split_parts(std::string_view path) {
  constexpr std::string_view kEnding = "-#####-of-#####.gguf";
  constexpr size_t kDigits = 5;
  const auto fits = [](char wanted, unsigned char letter) {
    return wanted == '#' ? std::isdigit(letter) != 0 : wanted == std::tolower(letter);
  };
  const size_t ending = path.size() - std::min(path.size(), kEnding.size());
  if (!std::ranges::equal(kEnding, path.substr(ending), fits)) return {std::string(path)};

  const size_t number_at = ending + kEnding.find('#');
  const int number = std::stoi(std::string(path.substr(number_at, kDigits)));
  const int count = std::stoi(std::string(path.substr(ending + kEnding.rfind('-') + 1, kDigits)));
  if (number < 1 || number > count) return {std::string(path)};
  std::vector<std::string> parts(count, std::string(path));
  for (int part = 0; part < count; ++part) parts[part].replace(number_at, kDigits, std::format("{:05}", part + 1));
  return parts;
}

}  // namespace brasa
