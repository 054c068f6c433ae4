#pragma once

#include <span>

#include "ops/batch.h"

namespace brasa {

// What a runner was sized for. Its memory is planned from these before anything is loaded.
struct Capacity {
  int batch_tokens = 0;   // in one pass
  int batch_outputs = 0;  // rows of logits from one pass
  int pages = 0;
  int states = 0;  // 0 for a model without recurrent layers
};

// A model on a device, as the engine sees it. One thread uses it at a time.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual const Capacity& capacity() const = 0;
  virtual int vocabulary_size() const = 0;

  // Returns the logits, [outputs][vocabulary] in the batch's order. They are valid until the next call.
  virtual std::span<const float> run(const Batch& batch) = 0;

  virtual void copy_page(PageId from, PageId to) = 0;
  virtual void copy_state(StateId from, StateId to) = 0;
};

}  // namespace brasa
