#pragma once

#include <array>
#include <vector>

#include "backends/cpu/matrix.h"

namespace brasa::cpu {

// Runs ops::Experts on rows that the caller owns. The tokens of a batch are grouped by expert, so that each expert is
// read once. A token's experts are added in the order of their numbers, whatever else is in the batch.
class Experts {
 public:
  struct Expert {
    Matrix gate;
    Matrix up;
    Matrix down;
    int hidden_width;
  };
  struct Layer {
    int width = 0;
    int routed = 0;
    int used = 0;
    ops::Experts::Scoring scoring;
    PreparedNorm norm;
    Matrix router;
    const float* selection_bias = nullptr;
    const float* shared_router = nullptr;
    std::vector<Expert> experts;  // the routed ones, then the shared one
    EncodedRows::Encodings input_encodings;
    EncodedRows::Encodings gathered_encodings;
    EncodedRows::Encodings hidden_encodings;

    int experts_per_token() const { return used + (shared_router != nullptr ? 1 : 0); }
  };

  explicit Experts(Workspace& workspace) : workspace_(workspace) {}

  Layer prepare(const ops::Experts& op);
  // Once, after the last prepare.
  void reserve_scratch();
  // For experts that are not all in memory: when a layer chooses few, asks the disk for them all at once. Page faults
  // would read them a few pages at a time.
  void page_on_demand() { paged_ = true; }

  // `tokens` is at most the workspace's most_rows of the operation's residual.
  void run(const Layer& layer, Buffer residual, int tokens);

 private:
  struct Choice {
    int expert;
    float weight;
  };
  // Tokens that pass through one expert together. A slot is one token's place in one group.
  struct Group {
    const Expert* expert;
    EncodedRows::Range slots;
    int first_strip;  // counts the gate strips of all groups
  };
  struct alignas(128) Gathered {
    const Group* group = nullptr;
  };

  void encode_input(const Layer& layer, Buffer residual, int tokens);
  void route(const Layer& layer, int tokens);
  void choose(const Layer& layer, int token, float* ranks);
  void group_tokens(const Layer& layer, int tokens);
  void page_in();
  void project_up(const Layer& layer, int tokens);
  void encode_hidden(const Layer& layer, int slots);
  void project_down(const Layer& layer, Buffer residual);

  Workspace& workspace_;
  bool paged_ = false;
  struct {
    int width = 0;
    int hidden_width = 0;
    int routed = 0;
    int tokens = 0;
    int slots = 0;
  } largest_;

  Buffer by_thread_;             // a normed token, or its experts' ranks
  std::array<Buffer, 2> sums_;   // by thread
  EncodedRows input_;            // by token
  Buffer scores_;                // [token][routed expert]
  std::vector<Choice> choices_;  // [token][experts_per_token]
  std::vector<int> next_slot_;   // by expert
  std::vector<Group> groups_;
  std::vector<int> slot_tokens_;
  std::vector<float> slot_weights_;
  EncodedRows gathered_;                  // for each thread, the input of one group
  std::vector<Gathered> gathered_group_;  // by thread
  Buffer hidden_;                         // by slot
  EncodedRows encoded_hidden_;            // by slot
};

}  // namespace brasa::cpu
