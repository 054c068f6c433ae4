#pragma once

#include <array>
#include <map>
#include <vector>

#include "backends/cpu/workspace.h"

namespace brasa::cpu {

// A weight matrix, cut into strips. It is read where the file is mapped; only what does not fill a strip or a block is
// copied, to pad it with zeros.
class Matrix {
 public:
  Matrix(const Tensor& tensor, const Kernels& kernels);

  const ProductKernel& kernel() const { return *kernel_; }
  int strips() const;
  int rows_in(int strip) const;
  Strip strip(int index) const;

 private:
  const Tensor* tensor_;
  const ProductKernel* kernel_;
  int rows_;
  int columns_;  // padded
  size_t row_bytes_;
  int first_copied_strip_;
  std::vector<std::byte> copy_;
};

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
  struct Encoded {
    size_t bytes = 0;
    std::byte* chunks = nullptr;
    bool wanted = false;  // by the projection that is running
  };

  Matrix matrix(ops::Weight weight, ops::Activation input);
  void encode(const Projection& projection, int tokens, Buffer input);
  void multiply(const Matrix& matrix, int strip, int tokens, float* sums) const;

  Workspace& workspace_;
  std::map<const Encoding*, Encoded> encoded_;
  int widest_input_ = 0;
  Buffer normed_;               // by thread
  std::array<Buffer, 2> sums_;  // by thread; the second is for an `up` matrix
};

}  // namespace brasa::cpu
