#pragma once

#include <memory>

#include "api/dialect.h"
#include "api/field.h"
#include "api/served_model.h"
#include "chat/chat_template.h"

// What each route does with its request. All of them throw a RequestError for a bad one.
namespace brasa {

// chat_completions.cpp
std::unique_ptr<Dialect> read_chat_completion(const Field& body, const ServedModel& model);
Json apply_template(const Field& body, const ChatTemplate& chat);

// text_completions.cpp
std::unique_ptr<Dialect> read_text_completion(const Field& body, const ServedModel& model);

// native.cpp
std::unique_ptr<Dialect> read_native_completion(const Field& body, const ServedModel& model);
Json tokenize(const Field& body, const Tokenizer& tokenizer);
Json detokenize(const Field& body, const Tokenizer& tokenizer);

// model_list.cpp
Json list_models(const ServedModel& model);

// monitoring.cpp
Json list_slots(const Engine& engine);
std::string write_metrics(const Engine& engine);

}  // namespace brasa
