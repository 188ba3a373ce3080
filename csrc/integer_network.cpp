// Checking a network and laying out its weights. integer_stream.cpp runs it.
#include "integer_network.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "host_device.h"
#include "require.h"

namespace cvlearnedkp {
namespace {

constexpr int kMostChannels = 4096, kMostLayers = 256, kMostReduction = 64, kMostSpread = 64;

std::vector<WeightWord> interleaved(const std::vector<int8_t>& weights, int outputs, int words) {
  std::vector<WeightWord> packed(divide_up(outputs, kOutputGroup) * words);
  for (int output = 0; output < outputs; ++output) {
    for (int word = 0; word < words; ++word) {
      std::memcpy(packed[output / kOutputGroup * words + word].lanes[output % kOutputGroup],
                  &weights[(output * words + word) * kWordBytes], kWordBytes);
    }
  }
  return packed;
}

}  // namespace

IntegerNetwork::IntegerNetwork(const std::vector<int>& input_channels, std::vector<Layer> layers_,
                               std::vector<int> outputs_)
    : input_count(input_channels.size()), layers(std::move(layers_)), outputs(std::move(outputs_)) {
  require(input_count > 0 && input_count + layers.size() <= kMostLayers,
          "a network needs an input, and at most 256 values");
  for (int channels : input_channels) {
    require(channels > 0 && channels <= kMostChannels, "an input has too many channels, or none");
    types.push_back({channels, false});
  }
  for (Layer& layer : layers) {
    types.push_back(add_layer(layer));
    require(types.back().reduction <= kMostReduction, "the layers reduce the image too far");
    alignment = std::max(alignment, types.back().reduction);
  }
  for (int output : outputs) {
    const auto reads = [&](const Layer& layer) {
      return layer.source == output || layer.addend == output;
    };
    require(output >= input_count && output < static_cast<int>(types.size()) &&
                !types[output].bytes && types[output].spread == 1 &&
                std::count(outputs.begin(), outputs.end(), output) == 1 &&
                std::none_of(layers.begin(), layers.end(), reads),
            "each output must be the floats of a layer that no other reads");
  }
}

ValueType IntegerNetwork::add_layer(Layer& layer) {
  const int known = types.size(), factors = layer.scale.size();
  const Operation operation = layer.operation;
  const bool convolves = operation == Operation::kConvolve || operation == Operation::kRectify;
  require(layer.source >= 0 && layer.source < known && layer.addend >= -1 && layer.addend < known,
          "a layer reads a value that comes later, or none");
  require((layer.source < input_count) == (operation == Operation::kQuantize) &&
              (layer.addend == -1 || layer.addend >= input_count),
          "inputs, and only they, must be quantized");
  require(layer.addend == -1 || convolves || operation == Operation::kUnits,
          "a layer has an addend that it cannot use");
  ValueType type = types[layer.source];
  type.border = 0;
  require(type.bytes == (convolves || operation == Operation::kPool),
          "a layer reads the wrong type");
  if (convolves) return add_convolution(layer, type);

  layer.kernel = layer.stride = 1;
  const bool grouped = type.channels % kOutputGroup == 0;
  if (operation == Operation::kQuantize || operation == Operation::kTanh) {
    require(factors == type.channels, "a layer needs a scale for each channel");
    for (int i = factors; i < std::lcm(factors, kOutputGroup); ++i) {
      layer.scale.push_back(layer.scale[i - factors]);
    }
    type.bytes = operation == Operation::kQuantize;
    type.zero = kSignedZero * type.bytes;
  } else if (operation == Operation::kUnits) {
    require(layer.addend >= 0 && factors == 1, "unit blocks need two values and a length");
    const ValueType& other = types[layer.addend];
    require(!other.bytes && grouped && other.channels % kOutputGroup == 0 &&
                other.reduction == type.reduction && other.spread == type.spread &&
                type.channels + other.channels <= kMostChannels,
            "unit blocks must be floats of one size, in multiples of 16 channels");
    type.channels += other.channels;
  } else {
    const bool pools = operation == Operation::kPool;
    require(grouped && type.spread == 1 && (pools || type.reduction > 1),
            "only a map of a multiple of 16 channels can change its size");
    type.reduction = pools ? type.reduction * 2 : type.reduction / 2;
    layer.kernel = layer.stride = 1 + pools;
    pointwise = false;
  }
  return type;
}

ValueType IntegerNetwork::add_convolution(Layer& layer, ValueType source) {
  const int count = layer.scale.size(), kernel = layer.kernel, stride = layer.stride;
  const bool rectifies = layer.operation == Operation::kRectify;
  require(
      (stride == 1 || stride == 2) && kernel >= stride && kernel <= 8 && (kernel - stride) % 2 == 0,
      "a convolution's kernel and stride do not keep pixels centred");
  require(
      layer.channels > 0 && layer.channels <= kMostChannels && count > 0 && count <= kMostChannels,
      "a convolution has too many channels, or none");
  require(!rectifies || count % kOutputGroup == 0, "bytes come in multiples of 16 channels");
  const int spread = source.spread * source.channels / layer.channels;
  require(spread * layer.channels == source.spread * source.channels && spread <= kMostSpread &&
              (kernel == 1 || (spread == 1 && source.spread == 1)),
          "a convolution's channels do not fit its source");
  const int words = kernel * divide_up(kernel * layer.channels, kWordBytes);
  require(words <= kMostWords, "a convolution's window is too large");
  require(layer.weights.size() == size_t{1} * count * words * kWordBytes &&
              layer.bias.size() == layer.scale.size() && layer.gain.size() == layer.scale.size(),
          "a convolution has the wrong number of weights");
  for (size_t i = 0; i < layer.weights.size(); i += 2) {
    require(std::abs(layer.weights[i] + layer.weights[i + 1]) <= 128,
            "two neighbouring weights sum to over 128, which AVX2 cannot multiply");
  }
  const ValueType type{count, rectifies, 0, source.reduction * stride, spread};
  if (layer.addend >= 0) {
    const ValueType& addend = types[layer.addend];
    require(
        addend.channels == count && addend.reduction == type.reduction && addend.spread == spread,
        "an addend does not fit its convolution");
  }
  layer.packed = interleaved(layer.weights, count, words);
  layer.runs = std::make_shared<WordRuns>();
  for (auto* factors : {&layer.scale, &layer.bias, &layer.gain}) {
    factors->resize(round_up(count, kOutputGroup));
  }
  int& border = types[layer.source].border;
  border = std::max(border, (kernel - stride) / 2);
  pointwise &= kernel == 1;
  return type;
}

}  // namespace cvlearnedkp
