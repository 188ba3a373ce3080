// A small network whose products are of bytes. It streams an image through all of its layers in
// bands of rows, so its memory is that of about one band.
#pragma once

#include <memory>
#include <vector>

#include "layers.h"
#include "word_runs.h"

namespace cvlearnedkp {

constexpr int kRowsPerBlock = 48;  // That go through a pointwise network together.

enum class Operation {
  kQuantize,  // Floats times `scale` to bytes around kSignedZero.
  kConvolve,  // Bytes to floats, padded to keep the size over `stride`.
  kRectify,   // The same, to bytes.
  kPool,      // Bytes to half the size.
  kEnlarge,   // Floats to twice the size.
  kTanh,      // Of floats, times `scale`.
  kUnits,     // `source` and `addend` side by side, each of length `scale`, around `bias`.
};

// Values are numbered with the network's inputs first, and then the result of each layer.
struct Layer {
  Operation operation;
  int source, addend;  // The addend is -1 if there is none.
  // A convolution with a kernel of 1 may read the same bytes as pixels of other `channels`.
  int channels, kernel, stride;
  std::vector<int8_t> weights;  // (outputs, kernel, kernel * channels padded to whole words)
  std::vector<float> scale, bias, gain;
  std::vector<WeightWord> packed = {};  // The weights as LayerRows takes them.
  std::shared_ptr<WordRuns> runs = {};
};

struct ValueType {
  int channels;
  bool bytes;
  int zero = 0;       // The byte for 0.
  int reduction = 1;  // The input's pixels to a side of one of these.
  int spread = 1;     // These pixels to one of the input's, along a row.
  int border = 0;     // Pixels that convolutions read beyond each end of a row.
};

class IntegerNetwork {
 public:
  // Throws std::invalid_argument unless the layers fit together.
  IntegerNetwork(const std::vector<int>& input_channels, std::vector<Layer> layers,
                 std::vector<int> outputs);

  // Each side is a multiple of `alignment`, and each output is smaller by its reduction.
  void run_image(const std::vector<const float*>& inputs, const std::vector<float*>& results,
                 int height, int width, int threads) const;
  // Rows that are independent of each other. The network must be `pointwise`.
  void run_rows(const std::vector<const float*>& inputs, const std::vector<float*>& results,
                int rows, int threads) const;

  int input_count, alignment = 1;
  bool pointwise = true;
  std::vector<Layer> layers;  // With their factors padded for LayerRows.
  std::vector<ValueType> types;
  std::vector<int> outputs;

 private:
  ValueType add_layer(Layer& layer);
  ValueType add_convolution(Layer& layer, ValueType source);
};

}  // namespace cvlearnedkp
