#pragma once

#include <array>
#include <vector>

#include "backends/cpu/matrix.h"

namespace brasa::cpu {

// One input, normed and encoded once, times several matrices: Project, ProjectGated and ProjectAdd.
struct Projection {
  struct Target {
    Matrix matrix;
    std::optional<Matrix> up;  // makes `matrix` its gate
    const float* bias = nullptr;
    bool add = false;
    ops::Activation output;
  };

  ops::Activation input;
  PreparedNorm norm;
  std::vector<Target> targets;
  EncodedRows::Encodings encodings;
};

class Projector {
 public:
  explicit Projector(Workspace& workspace) : workspace_(workspace) {}

  Projection prepare(const ops::Project& op);
  Projection prepare(const ops::ProjectGated& op);
  Projection prepare(const ops::ProjectAdd& op);
  // Once, after the last prepare.
  void reserve_scratch();

  // `buffers` are by activation.
  void run(const Projection& projection, int tokens, std::span<const Buffer> buffers);

 private:
  Matrix matrix(ops::Weight weight, Projection& projection);
  void encode(const Projection& projection, int tokens, Buffer input);

  Workspace& workspace_;
  EncodedRows encoded_;
  int widest_input_ = 0;
  Buffer normed_;               // by thread
  std::array<Buffer, 2> sums_;  // by thread; the second is for an `up` matrix
};

}  // namespace brasa::cpu
