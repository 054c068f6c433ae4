#pragma once

#include <chrono>
#include <optional>

namespace brasa {

// Decides how many prompt tokens a pass may take, from how long the last ones took.
//
// Every pass reads all the weights, which costs about what the quickest pass takes. A chunk of prompt is made just long
// enough for that to be a small part of it: longer would only hold up the streams, and shorter would waste the machine.
class Pacer {
 public:
  using Seconds = std::chrono::duration<double>;

  // `depth` is the position of the chunk's first token. With `streaming`, other sequences wait for the pass.
  int chunk_tokens(int depth, bool streaming) const;
  // `depth` is the mean position of the prompt tokens.
  void record(int prompt_tokens, int depth, Seconds time);

 private:
  std::optional<Seconds> quickest_;  // of the passes with next to no prompt
  std::optional<Seconds> cheapest_;  // for a token, of all chunks
  Seconds per_token_{0};             // in the last chunk, at depth_
  int depth_ = 0;
};

}  // namespace brasa
