// hub_driver REPOSITORY[:QUANT] [--file FILE] [--token TOKEN] [--attempts N] [--refuse MODEL_TYPE]
// Prints the model's local path, or one line that starts with "error: ".

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <iostream>
#include <map>
#include <string>

#include "base/error.h"
#include "hub/cache.h"
#include "hub/hub.h"
#include "hub/text.h"

int main(int argc, char** argv) try {
  using namespace brasa;
  spdlog::set_default_logger(spdlog::stderr_logger_st("hub"));
  std::map<std::string, std::string> flags;
  for (int i = 2; i + 1 < argc; i += 2) flags[argv[i]] = argv[i + 1];

  HubSettings settings = HubSettings::from_environment();
  settings.retry_delay = std::chrono::milliseconds(1);
  if (flags.contains("--token")) settings.token = flags["--token"];
  if (flags.contains("--attempts")) settings.attempts = std::stoi(flags["--attempts"]);
  const ConfigCheck check = [&](const std::filesystem::path& config) {
    if (flags.contains("--refuse") && contains(read_text(config), flags["--refuse"])) throw Error("refused");
  };
  std::cout << fetch_model(HubModel::parse(argv[1], flags["--file"]), settings, check).string() << '\n';
} catch (const brasa::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << "unexpected: " << error.what() << '\n';
  return 2;
}
