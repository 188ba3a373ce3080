// Running an IntegerNetwork: each value between its layers is a ring of its latest rows.
#include <algorithm>
#include <cstring>

#include "host_device.h"
#include "integer_network.h"
#include "parallel.h"
#include "workspace.h"

namespace cvlearnedkp {
namespace {

constexpr int kBandPixels = 16 << 10;  // The rings then fit the second-level cache.
// Threads share out the rows of each layer, in bands so tall that few move between their caches.
constexpr int kSharedBandPixels = 256 << 10;
// On a larger image, each thread streams a strip of its own. It repeats the rows around the strip
// that its layers read, but those are then a small share, and its rings stay in its own cache.
constexpr int kMostSharedPixels = 2'200'000, kLeastStripRows = 64;

struct Value {
  int height, width;
  int64_t pixel_bytes, pitch;
  int begin, end = 0;  // The rows that the strip needs.
  int done = 0;        // The next to be computed.
  int capacity = 0;    // Rows in the ring. One more holds zeros, for beyond the top and bottom.
  uint8_t* data = nullptr;

  template <class T = uint8_t>
  T* row(int y) const {
    return reinterpret_cast<T*>(data + (y < 0 || y >= height ? capacity : y % capacity) * pitch);
  }

  void need(int from, int to) {
    begin = std::min(begin, std::max(from, 0));
    end = std::max(end, std::min(to, height));
  }

  void keep_from(int y) { capacity = std::max(capacity, done - std::max(y, 0)); }
};

int padding(const Layer& layer) { return (layer.kernel - layer.stride) / 2; }

// Row y of a layer's result reads rows [first_read, end_read) of its source.
int first_read(const Layer& layer, int y) {
  return layer.operation == Operation::kEnlarge ? (y - 1) / 2 : y * layer.stride - padding(layer);
}

int end_read(const Layer& layer, int y) {
  return layer.operation == Operation::kEnlarge ? (y + 3) / 2 : first_read(layer, y) + layer.kernel;
}

template <Isa isa>
class Stream {
 public:
  // The arrays start `skipped` pixels further on.
  Stream(const IntegerNetwork& network, const std::vector<const float*>& inputs,
         const std::vector<float*>& results, int64_t skipped, int height, int width)
      : network_(network) {
    values_.reserve(network.types.size());
    for (const ValueType& type : network.types) {
      const int down = height / type.reduction, across = width / type.reduction * type.spread;
      const int64_t pixel_bytes = type.channels * (type.bytes ? 1 : sizeof(float));
      values_.push_back({down, across, pixel_bytes, across * pixel_bytes, down});
    }
    const auto attach = [&](Value& value, const float* array) {
      value.data = reinterpret_cast<uint8_t*>(const_cast<float*>(array));
      value.data += skipped * value.pixel_bytes;
      value.capacity = value.height;
    };
    for (size_t i = 0; i < inputs.size(); ++i) attach(values_[i], inputs[i]);
    for (size_t i = 0; i < results.size(); ++i) attach(values_[network.outputs[i]], results[i]);
  }

  // Writes the results for rows [top, bottom) of the inputs.
  void run(int top, int bottom, int threads = 1) {
    const int pixels = threads > 1 ? kSharedBandPixels : kBandPixels;
    band_ = round_up(divide_up(pixels, values_[0].width), network_.alignment);
    find_needed_rows(top, bottom);
    // A rehearsal finds how many rows each ring must hold.
    sweep([&](const Layer& layer, Value& target, int end) {
      values_[layer.source].keep_from(first_read(layer, target.done));
      if (layer.addend >= 0) values_[layer.addend].keep_from(target.done);
      target.capacity = std::max(target.capacity, end - target.done);
    });
    thread_local Workspace workspace;
    lay_out(workspace.take<uint8_t>(lay_out(nullptr)));
    sweep([&](const Layer& layer, Value& target, int end) {
      parallel_for(end - target.done, 1, threads,
                   [&](int row, int) { compute(layer, target, target.done + row); });
    });
    workspace.trim();
  }

 private:
  void find_needed_rows(int top, int bottom) {
    for (int output : network_.outputs) {
      const int reduction = network_.types[output].reduction;
      values_[output].need(top / reduction, bottom / reduction);
    }
    for (int i = network_.layers.size() - 1; i >= 0; --i) {
      const Layer& layer = network_.layers[i];
      const Value& target = values_[network_.input_count + i];
      if (target.begin >= target.end) continue;
      values_[layer.source].need(first_read(layer, target.begin), end_read(layer, target.end - 1));
      if (layer.addend >= 0) values_[layer.addend].need(target.begin, target.end);
    }
  }

  // Calls advance(layer, its result, the rows that it can now reach), band after band.
  template <class Advance>
  void sweep(const Advance& advance) {
    for (Value& value : values_) value.done = value.begin;
    for (bool more = true; more;) {
      more = false;
      Value* target = values_.data();
      for (int i = 0; i < network_.input_count; ++i, ++target) {
        target->done = std::min(target->done + band_, target->end);
        more |= target->done < target->end;
      }
      for (const Layer& layer : network_.layers) {
        int end = target->done;
        while (end < target->end && can_compute(layer, end)) ++end;
        if (target->done < target->end) advance(layer, *target, end);
        target++->done = end;
      }
    }
  }

  bool can_compute(const Layer& layer, int y) const {
    const Value& source = values_[layer.source];
    return source.done >= std::min(end_read(layer, y), source.height) &&
           (layer.addend < 0 || values_[layer.addend].done > y);
  }

  // Returns the bytes that the rings need, and places them if there is memory.
  size_t lay_out(uint8_t* memory) {
    size_t used = 0;
    for (size_t i = 0; i < values_.size(); ++i) {
      Value& value = values_[i];
      if (value.data) continue;
      const ValueType& type = network_.types[i];
      const int64_t margin = round_up<int64_t>(type.border * value.pixel_bytes, kCacheLine);
      const int64_t filled = value.width * value.pixel_bytes;
      value.pitch = round_up<int64_t>(filled + 2 * margin, kCacheLine);
      if (memory) value.data = memory + used + margin;
      if (memory && margin) {
        std::memset(value.row(-1) - margin, type.zero, value.pitch);
        for (int y = 0; y < value.capacity; ++y) {
          std::memset(value.row(y) - margin, type.zero, margin);
          std::memset(value.row(y) + filled, type.zero, margin);
        }
      }
      used += (value.capacity + (margin > 0)) * value.pitch + kCacheLine;
    }
    return used;
  }

  void compute(const Layer& layer, const Value& target, int y) const {
    using Rows = LayerRows<isa>;
    const Value& source = values_[layer.source];
    const int channels = network_.types[layer.source].channels, pixels = target.width;
    const float* scale = layer.scale.data();
    float* floats = target.row<float>(y);
    switch (layer.operation) {
      case Operation::kQuantize:
        return Rows::quantize(source.row<float>(y), scale, layer.scale.size(),
                              int64_t{pixels} * channels, target.row(y));
      case Operation::kConvolve:
      case Operation::kRectify:
        return convolve(layer, target, y);
      case Operation::kPool:
        return Rows::pool(source.row(2 * y), source.row(2 * y + 1), channels, pixels,
                          target.row(y));
      case Operation::kEnlarge: {
        const int far = clamped(y / 2 + (y % 2 ? 1 : -1), 0, source.height - 1);
        return Rows::enlarge(source.row<float>(y / 2), source.row<float>(far), channels,
                             source.width, floats);
      }
      case Operation::kTanh:
        return Rows::scaled_tanh(source.row<float>(y), scale, channels, pixels, floats);
      case Operation::kUnits: {
        const int step = target.pixel_bytes / sizeof(float);
        const float offset = layer.bias[0];
        Rows::normalize(source.row<float>(y), channels, pixels, *scale, offset, step, floats);
        return Rows::normalize(values_[layer.addend].row<float>(y), step - channels, pixels, *scale,
                               offset, step, floats + channels);
      }
    }
  }

  void convolve(const Layer& layer, const Value& target, int y) const {
    const Value& source = values_[layer.source];
    const int run = divide_up(layer.kernel * layer.channels, kWordBytes);
    const int words = layer.kernel * run;
    int64_t offsets[kMostWords];
    for (int row = 0; row < layer.kernel; ++row) {
      const int64_t start = source.row(first_read(layer, y) + row) - source.data;
      for (int word = 0; word < run; ++word) offsets[row * run + word] = start + word * kWordBytes;
    }
    const bool to_bytes = layer.operation == Operation::kRectify;
    const ConvolutionRow row{source.data - padding(layer) * layer.channels,
                             offsets,
                             words,
                             layer.stride * layer.channels,
                             layer.packed.data(),
                             isa == Isa::kAvx2 ? layer.runs->groups(layer.packed, words) : nullptr,
                             layer.scale.data(),
                             layer.bias.data(),
                             layer.gain.data(),
                             static_cast<int>(target.pixel_bytes / (to_bytes ? 1 : sizeof(float))),
                             layer.addend < 0 ? nullptr : values_[layer.addend].row(y),
                             target.row(y),
                             layer.addend >= 0 && network_.types[layer.addend].bytes,
                             to_bytes};
    LayerRows<isa>::convolve(row, target.width);
  }

  const IntegerNetwork& network_;
  int band_ = 0;  // Rows of the inputs.
  std::vector<Value> values_;
};

}  // namespace

void IntegerNetwork::run_image(const std::vector<const float*>& inputs,
                               const std::vector<float*>& results, int height, int width,
                               int threads) const {
  const int strips = clamped(height / kLeastStripRows, 1, std::max(threads, 1));
  const int rows = round_up(divide_up(height, strips), alignment);
  with_isa([&](auto isa) {
    const auto stream = [&] { return Stream<isa()>(*this, inputs, results, 0, height, width); };
    if (int64_t{height} * width <= kMostSharedPixels) return stream().run(0, height, threads);
    parallel_for(height, rows, threads, [&](int top, int bottom) { stream().run(top, bottom); });
  });
}

void IntegerNetwork::run_rows(const std::vector<const float*>& inputs,
                              const std::vector<float*>& results, int rows, int threads) const {
  with_isa([&](auto isa) {
    parallel_for(rows, kRowsPerBlock, threads, [&](int64_t begin, int64_t end) {
      Stream<isa()>(*this, inputs, results, begin, 1, end - begin).run(0, 1);
    });
  });
}

}  // namespace cvlearnedkp
