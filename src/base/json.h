#pragma once

#include <nlohmann/json.hpp>

namespace brasa {

// Keeps key order, on which templates and schemas depend. Headers name it as nlohmann::ordered_json through
// <nlohmann/json_fwd.hpp>, which is far cheaper to compile.
using Json = nlohmann::ordered_json;

}  // namespace brasa
