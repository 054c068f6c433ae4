#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/program.h"

namespace brasa {

// "blk.3.attn_q" from 3 and "attn_q".
std::string in_block(int layer, std::string_view name);

// Makes a program from a file's tensors. It checks each as it is asked for, and at the end that none was left out.
class ProgramBuilder {
 public:
  using Shape = std::vector<int64_t>;

  explicit ProgramBuilder(std::span<const Tensor> tensors);

  bool has(const std::string& name) const { return tensors_.contains(name); }
  // These throw an Error if the tensor is missing or has another shape. The first leaves it out of the program.
  const Tensor& tensor(const std::string& name, const Shape& shape);
  ops::Weight weight(const std::string& name, const Shape& shape);
  std::optional<ops::Weight> optional_weight(const std::string& name, const Shape& shape);
  // `name`.weight, with its `name`.scale if the file has one. A third dimension counts experts.
  ops::Weight matrix(const std::string& name, const Shape& shape);

  struct Part {
    std::string name;
    int outputs = 0;
  };
  // If the file has `fused`.weight, offers its rows as the parts' .weight tensors, and likewise its bias and scale.
  void split(const std::string& fused, int inputs, std::span<const Part> parts);
  // Accepts the tensors of a block that the program does not run.
  void skip_block(int layer);

  ops::Activation activation(int width, ops::Rows rows);
  void add(ops::Op op) { program_.ops.push_back(std::move(op)); }
  ops::Program& program() { return program_; }

  // Throws an Error that names a tensor that was never asked for: without it the results would be wrong.
  ops::Program finish() &&;

 private:
  struct Entry {
    Tensor tensor;
    bool accepted = false;
    std::optional<ops::Weight> weight;
  };

  void offer(Tensor tensor);
  void skip(const std::string& name);

  std::map<std::string, Entry> tensors_;
  ops::Program program_;
};

}  // namespace brasa
