#include "integer_network.h"

#include <map>

#include "arrays.h"

namespace cvlearnedkp::bindings {
namespace {

using LayerFields = std::tuple<std::string, int, int, int, int, int, py::object, py::object>;

Layer make_layer(const LayerFields& fields) {
  static const std::map<std::string, Operation> kOperations = {
      {"quantize", Operation::kQuantize}, {"convolve", Operation::kConvolve},
      {"rectify", Operation::kRectify},   {"pool", Operation::kPool},
      {"enlarge", Operation::kEnlarge},   {"tanh", Operation::kTanh},
      {"units", Operation::kUnits}};
  const auto& [name, source, addend, channels, kernel, stride, weights, factors] = fields;
  require(kOperations.count(name), "a layer's operation is unknown");
  const auto bytes = host_view<const int8_t>(weights, "weights", {kAny});
  const auto table = host_view<const float>(factors, "factors", {3, kAny}).plane();
  const auto row = [&](int y) { return std::vector<float>(table.row(y), table.row(y + 1)); };
  return {kOperations.at(name),
          source,
          addend,
          channels,
          kernel,
          stride,
          {bytes.data, bytes.data + bytes.shape[0]},
          row(0),
          row(1),
          row(2)};
}

IntegerNetwork make_network(const std::vector<int>& input_channels,
                            const std::vector<LayerFields>& fields, std::vector<int> outputs) {
  std::vector<Layer> layers;
  for (const LayerFields& each : fields) layers.push_back(make_layer(each));
  return IntegerNetwork(input_channels, std::move(layers), std::move(outputs));
}

void run_rows(const IntegerNetwork& network, const std::vector<py::object>& inputs,
              const std::vector<py::object>& outputs, int threads) {
  require(network.pointwise, "this network takes an image");
  require(static_cast<int>(inputs.size()) == network.input_count &&
              outputs.size() == network.outputs.size(),
          "the network needs another number of arrays");
  const int rows = host_view<const float>(inputs[0], "input", {kAny, kAny}).shape[0];
  std::vector<const float*> sources;
  std::vector<float*> targets;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int width = network.types[i].channels;
    sources.push_back(host_view<const float>(inputs[i], "input", {rows, width}).data);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int width = network.types[network.outputs[i]].channels;
    targets.push_back(host_view<float>(outputs[i], "output", {rows, width}).data);
  }
  without_gil([&] { network.run_rows(sources, targets, rows, threads); });
}

void run_image(const IntegerNetwork& network, const py::object& image,
               const std::vector<py::object>& outputs, int threads) {
  require(network.input_count == 1 && network.types[0].channels == 1,
          "this network does not take one grey image");
  require(outputs.size() == network.outputs.size(), "the network needs another number of arrays");
  const auto grey = host_view<const float>(image, "image", {kAny, kAny}).plane();
  require(grey.rows > 0 && grey.rows % network.alignment == 0 && grey.columns > 0 &&
              grey.columns % network.alignment == 0 && grey.columns <= 1 << 24,
          "the image's sides must be multiples of the network's largest stride");
  std::vector<float*> targets;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueType& type = network.types[network.outputs[i]];
    const int rows = grey.rows / type.reduction, columns = grey.columns / type.reduction;
    targets.push_back(host_view<float>(outputs[i], "output", {rows, columns, type.channels}).data);
  }
  without_gil([&] { network.run_image({grey.data}, targets, grey.rows, grey.columns, threads); });
}

std::vector<std::pair<int, int>> output_types(const IntegerNetwork& network) {
  std::vector<std::pair<int, int>> types;
  for (int i : network.outputs)
    types.push_back({network.types[i].reduction, network.types[i].channels});
  return types;
}

}  // namespace

void register_integer_network(py::module_& module) {
  py::class_<IntegerNetwork>(module, "IntegerNetwork")
      .def(py::init(&make_network), "input_channels"_a, "layers"_a, "outputs"_a)
      .def_property_readonly("output_types", output_types)
      .def("run_rows", run_rows, "inputs"_a, "outputs"_a, "threads"_a)
      .def("run_image", run_image, "image"_a, "outputs"_a, "threads"_a);
}

}  // namespace cvlearnedkp::bindings
