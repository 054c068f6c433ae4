#include "cli/log.h"

#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <array>

#include "base/error.h"

namespace brasa {
namespace {

constexpr size_t kMostHeldLines = 256;

std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> held_lines;
std::vector<spdlog::sink_ptr> destinations;

void set_verbosity(std::string_view value) {
  using namespace spdlog::level;
  constexpr std::array kLevels = {off, err, warn, info, debug, trace};
  spdlog::set_level(kLevels[std::min<size_t>(parse_integer(value, 0), kLevels.size() - 1)]);
}

void add_file(std::string_view path) {
  try {
    destinations.push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(std::string(path)));
  } catch (const spdlog::spdlog_ex& error) {
    throw Error("{}", error.what());
  }
}

}  // namespace

void hold_log() {
  held_lines = std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(kMostHeldLines);
  destinations = {std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("", held_lines));
}

void open_log() {
  spdlog::logger& logger = *spdlog::default_logger_raw();
  logger.sinks() = destinations;
  logger.set_pattern("%T %L %v");
  logger.flush_on(spdlog::level::trace);
}

void log_flag_notes() {
  for (const auto& line : held_lines->last_raw()) spdlog::log(line.level, line.payload);
}

FlagGroup log_flags() {
  return {
      "Log",
      {{"-lv,--verbosity,--log-verbosity", "N", "LLAMA_ARG_LOG_VERBOSITY",
        "1 errors, 2 warnings, 3 information (default)", set_verbosity},
       {"-v,--verbose,--log-verbose", "", "", "", [](std::string_view) { spdlog::set_level(spdlog::level::trace); }},
       {"--log-disable", "", "", "", [](std::string_view) { spdlog::set_level(spdlog::level::off); }},
       {"--log-file", "PATH", "LLAMA_ARG_LOG_FILE", "also append the log to this file", add_file}}};
}

}  // namespace brasa
