// Random layers of convolutional networks, for images of fixed or open sizes.
#pragma once

#include "support.hpp"

namespace reweave::test {

inline ValueId random_pool(Net& net, ValueId x) {
    const std::size_t axes = net.dims(x).size() - 2;
    ir::Attributes attributes{{"kernel_shape", Dims(axes, net.pick(2, 3))},
                              {"strides", Dims(axes, net.pick(1, 2))},
                              {"pads", Dims(2 * axes, 1)},
                              {"ceil_mode", net.pick(0, 1)}};
    if (net.pick(0, 1) == 0)
        return net.op("MaxPool", {x}, attributes);
    attributes.set("count_include_pad", net.pick(0, 1));
    return net.op("AveragePool", {x}, attributes);
}

inline ValueId random_layer(Net& net, ValueId x) {
    const Sizes shape = net.dims(x);
    const std::size_t axes = shape.size() - 2;
    const Int channels = shape[1].value(), outputs = net.pick(1, 40);
    Dims kernel(axes, 1);
    switch (net.pick(0, 7)) {
    case 0: return net.conv(x, outputs, kernel, net.pick(1, 2));
    case 1: return net.conv(x, outputs, Dims(axes, 3));
    case 2: kernel[net.pick(0, std::ssize(kernel) - 1)] = net.pick(2, 7); return net.conv(x, outputs, kernel);
    case 3: return net.conv(x, channels, Dims(axes, 2 * net.pick(1, 2) + 1), net.pick(1, 2), channels, net.pick(1, 2));
    case 4: {
        const Int groups = channels % 3 == 0 ? 3 : 2 - channels % 2;
        return net.conv(x, groups * net.pick(1, 18), Dims(axes, 3), net.pick(1, 2), groups, net.pick(1, 2));
    }
    case 5:
        return net.op("Concat",
                      {net.conv(x, outputs, kernel), net.op("Relu", {net.conv(x, net.pick(1, 20), Dims(axes, 3))})},
                      {{"axis", Int{1}}});
    case 6:
        if (const Size size = ir::product(shape); !size.is_known() || size.value() < 4000) {
            Dims filter(axes + 2, net.pick(3, 4));
            filter[0] = channels;
            return net.op("ConvTranspose", {x, net.weights(filter, 0.3), net.weights({filter[1]})},
                          {{"strides", Dims(axes, 2)}, {"pads", Dims(2 * axes, net.pick(0, 1))}});
        }
        [[fallthrough]];
    default: return random_pool(net, x);
    }
}

} // namespace reweave::test
