#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace brasa {

// Where the hub and its cache are. Proxies are not here: libcurl reads https_proxy, no_proxy and the like itself.
struct HubSettings {
  std::string endpoint = "https://huggingface.co";  // without a final slash
  std::string token;                                // sent to the endpoint alone
  std::filesystem::path cache;
  std::filesystem::path certificates;  // a PEM file of trusted authorities; if empty, libcurl's own
  bool offline = false;
  std::chrono::seconds stall_timeout{30};       // a connection that is silent for this long counts as cut
  int attempts = 5;                             // requests in a row that may bring nothing new
  std::chrono::milliseconds retry_delay{1000};  // doubles with each of them

  // Reads the variables that huggingface_hub reads, with the same defaults. --offline and --hf-token go on top.
  static HubSettings from_environment();
};

}  // namespace brasa
