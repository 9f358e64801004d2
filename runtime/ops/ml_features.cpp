// The operators of `ai.onnx.ml` that prepare features, or name results.
#include "io/strings.hpp"
#include "ops/ml_definition.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace reweave::ops {
namespace {

void infer_like_input(const Site& site) {
    same_shape(site);
    site.outputs[0].dtype = site.dtype(0);
}

/// One number serves every column.
double for_column(const Reals& numbers, std::size_t place, std::size_t width) {
    require(numbers.size() == 1 || numbers.size() == width,
            "an attribute must have one number, or one for each feature");
    return numbers[place % numbers.size()];
}

void scale(const Call& call) {
    Examples x(call);
    const Reals offset = numbers_of(call.attributes, "offset");
    const Reals factor = numbers_of(call.attributes, "scale");
    for (std::size_t i = 0; i < x.data.size(); ++i) {
        const double centred = x.data[i] - for_column(offset, i, x.width);
        // Trees that follow compare exactly, so this rounds where a runtime does.
        x.data[i] =
            (call.dtype(0) == DType::f64 ? centred : static_cast<float>(centred)) * for_column(factor, i, x.width);
    }
    call.give(x.data);
}

void normalize(const Call& call) {
    Examples x(call);
    const std::size_t kind = call.choice("norm", {"MAX", "L1", "L2"});
    for (std::size_t row = 0; row < x.rows && x.width > 0; ++row) {
        double norm = kind == 0 ? std::ranges::max(x[row]) : 0;
        for (const double value : x[row])
            norm += kind == 0 ? 0 : kind == 1 ? std::abs(value) : value * value;
        for (double& value : std::span(x.data).subspan(row * x.width, x.width))
            value /= norm == 0 ? 1 : kind == 2 ? std::sqrt(norm) : norm;
    }
    call.give(x.data);
}

void binarize(const Call& call) {
    Examples x(call);
    const double threshold = call.attributes.get_float("threshold", 0);
    for (double& value : x.data)
        value = value > threshold ? 1 : 0;
    call.give(x.data);
}

void impute(const Call& call) {
    Examples x(call);
    const bool floats = is_float(call.dtype(0));
    const Ints whole = call.attributes.get_ints("imputed_value_int64s");
    const Reals values =
        floats ? numbers_of(call.attributes, "imputed_value_floats") : Reals(whole.begin(), whole.end());
    const double missing = floats ? call.attributes.get_float("replaced_value_float", 0)
                                  : static_cast<double>(call.attributes.get_int("replaced_value_int64", 0));
    std::vector<std::uint8_t> is_missing(x.data.size());
    for (std::size_t i = 0; i < x.data.size(); ++i) {
        is_missing[i] = x.data[i] == missing || (std::isnan(x.data[i]) && std::isnan(missing)) ? 1 : 0;
        x.data[i] = for_column(values, i, x.width);
    }
    const Tensor where = cast(Tensor::of(call[0].shape(), is_missing), DType::boolean);
    call.give(compute("Where", {where, Tensor::from_doubles(call.dtype(0), call[0].shape(), x.data), call[0]}));
}

/// Equal elements give equal keys, whatever their type.
ir::Strings keys_of(const Tensor& tensor) {
    if (tensor.dtype() == DType::string)
        return io::strings_of(tensor);
    require(is_plain(tensor.dtype()), "its keys must be numbers or strings");
    ir::Strings keys(tensor.size());
    for (std::size_t i = 0; i < keys.size(); ++i)
        keys[i] = !is_float(tensor.dtype())         ? cat(tensor.int_at(i))
                  : std::isnan(tensor.double_at(i)) ? "nan"
                                                    : cat(tensor.double_at(i) + 0.0);
    return keys;
}

/// Where each element of `data` stands in `known`; past its end if it does not.
Ints look_up(const Tensor& data, const Tensor& known) {
    require((data.dtype() == DType::string) == (known.dtype() == DType::string), "its input is not of its keys' type");
    std::map<std::string, std::int64_t> places;
    std::int64_t next = 0;
    for (std::string& key : keys_of(known))
        places.emplace(std::move(key), next++);
    Ints found;
    for (const std::string& key : keys_of(data)) {
        const auto at = places.find(key);
        found.push_back(at != places.end() ? at->second : next);
    }
    return found;
}

/// The attribute `STEM_tensor`, `STEM_strings`, `STEM_int64s` or `STEM_floats`.
Tensor list_of(const ir::Attributes& attributes, std::string_view stem) {
    if (const Tensor tensor = attributes.get_tensor(cat(stem, "_tensor")))
        return tensor.reshaped({static_cast<std::int64_t>(tensor.size())});
    if (const ir::Strings words = words_of(attributes, cat(stem, "_strings")); !words.empty())
        return io::string_tensor({std::ssize(words)}, words);
    if (const ir::Floats floats = attributes.get_floats(cat(stem, "_floats")); !floats.empty())
        return Tensor::of({std::ssize(floats)}, floats);
    return Tensor::list(attributes.get_ints(cat(stem, "_int64s")));
}

void infer_one_hot(const Site& site) {
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    dims.emplace_back(static_cast<std::int64_t>(list_of(site.attributes, "cats").size()));
    site.set(dims);
}

void one_hot(const Call& call) {
    const Tensor categories = list_of(call.attributes, "cats");
    const Ints places = look_up(is_float(call.dtype(0)) ? cast(call[0], DType::i64) : call[0], categories);
    Reals hot(places.size() * categories.size());
    for (std::size_t i = 0; i < places.size(); ++i) {
        if (std::cmp_less(places[i], categories.size()))
            hot[i * categories.size() + places[i]] = 1;
        else if (!call.flag("zeros", true))
            fail("an element is in none of the categories");
    }
    call.give(hot);
}

struct Dictionary {
    Tensor keys, values;
};

/// `CategoryMapper`, and the first `LabelEncoder`, go from strings to integers or back, by the type of their input.
Dictionary dictionary_of(const Site& site) {
    const bool is_mapper = site.op.name() == "CategoryMapper";
    if (!is_mapper && !site.attributes.has("classes_strings"))
        return {list_of(site.attributes, "keys"), list_of(site.attributes, "values")};
    const ir::Strings words = words_of(site.attributes, is_mapper ? "cats_strings" : "classes_strings");
    Ints numbers = site.attributes.get_ints("cats_int64s");
    while (!is_mapper && numbers.size() < words.size())
        numbers.push_back(std::ssize(numbers));
    require(site.dtype(0) != DType::undefined, "the type of its input is unknown");
    Dictionary dictionary{io::string_tensor({std::ssize(words)}, words), Tensor::list(numbers)};
    if (site.dtype(0) != DType::string)
        std::swap(dictionary.keys, dictionary.values);
    return dictionary;
}

void infer_mapping(const Site& site) {
    same_shape(site);
    site.outputs[0].dtype = dictionary_of(site).values.dtype();
}

void map_elements(const Call& call) {
    const auto [keys, values] = dictionary_of(call);
    require(keys.size() == values.size(), "it must have as many values as keys");
    Tensor fallback = call.attributes.get_tensor("default_tensor");
    if (!fallback && values.dtype() == DType::string)
        fallback = io::string_tensor({1}, ir::Strings{call.attributes.get_string("default_string", "_Unused")});
    else if (!fallback)
        fallback = cast(is_float(values.dtype())
                            ? Tensor::scalar(DType::f32, call.attributes.get_float("default_float", -0.0F))
                            : Tensor::list(Ints{call.attributes.get_int("default_int64", -1)}),
                        values.dtype());
    require(fallback.size() == 1, "its default must have one element");
    const Tensor table = compute("Concat", {values, fallback.reshaped({1})}, {{"axis", std::int64_t{0}}});
    call.results[0] = compute("Gather", {table, Tensor::list(look_up(call[0], keys)).reshaped(call[0].shape())});
}

/// From one row, ONNX infers a row and runtimes give a matrix. So the rank is then left open.
void infer_extraction(const Site& site) {
    require(site.inputs.size() == 2, "it takes two inputs");
    site.outputs[0].dtype = site.dtype(0);
    if (site.shape(0).rank() < 2)
        return;
    SymDims dims = site.shape(0).dims();
    dims.back() = site.shape(1).has_rank() ? ir::product(site.shape(1).dims()) : site.unknown(0);
    site.set(dims);
}

void extract(const Call& call) {
    const auto flat = [](const Tensor& tensor) { return static_cast<std::int64_t>(tensor.size()); };
    const Tensor data = call[0].rank() < 2 ? call[0].reshaped({1, flat(call[0])}) : call[0];
    call.results[0] = compute("Gather", {data, call[1].reshaped({flat(call[1])})}, {{"axis", std::int64_t{-1}}});
}

void infer_vectorizer(const Site& site) {
    const Ints widths = site.attributes.get_ints("inputdimensions");
    require(widths.size() == site.inputs.size(), "it needs a width for each input");
    Dim total = 0;
    for (const std::int64_t width : widths) {
        require(width >= 0, "a width is negative");
        total = total + width;
    }
    site.set(SymDims{row_count(site), total});
}

/// Each input is cut, or filled with zeros, to its width.
void vectorize(const Call& call) {
    const Ints widths = call.attributes.get_ints("inputdimensions");
    std::vector<Tensor> parts;
    for (std::size_t i = 0; i < widths.size(); ++i) {
        const Tensor rows =
            compute("Flatten", {compute("Cast", {call[i]}, {{"to", static_cast<std::int64_t>(DType::f32)}})},
                    {{"axis", std::int64_t{call[i].rank() < 2 ? 0 : 1}}});
        parts.push_back(compute("Pad", {rows, Tensor::list(Ints{0, 0, 0, widths[i] - rows.shape()[1]})}));
    }
    call.results[0] = compute("Concat", parts, {{"axis", std::int64_t{1}}});
}

} // namespace

Family ml_feature_operators() {
    return {
        {"Scaler", opaque, shapes_only, same_shape, scale},
        {"Normalizer", opaque, shapes_only, same_shape, normalize},
        {"Binarizer", opaque, shapes_only, infer_like_input, binarize},
        {"Imputer", opaque, shapes_only, infer_like_input, impute},
        {"OneHotEncoder", opaque, shapes_only, infer_one_hot, one_hot},
        {"LabelEncoder", opaque, shapes_only, infer_mapping, map_elements},
        {"CategoryMapper", opaque, shapes_only, infer_mapping, map_elements},
        {"ArrayFeatureExtractor", opaque, shapes_only, infer_extraction, extract},
        {"FeatureVectorizer", opaque, shapes_only, infer_vectorizer, vectorize},
        {"ZipMap", opaque, shapes_only, same_shape, [](const Call& call) { call.results[0] = call[0]; }},
    };
}

} // namespace reweave::ops
