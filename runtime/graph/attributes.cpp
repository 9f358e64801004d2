#include "graph/attributes.hpp"

#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::ir {
namespace {

template <class T> T typed(const Attributes& attributes, std::string_view name, T fallback, const char* kind) {
    const Attribute* attribute = attributes.find(name);
    if (attribute == nullptr)
        return fallback;
    if (const T* value = std::get_if<T>(attribute))
        return *value;
    fail<TypeError>("attribute ", quote(name), " must be ", kind);
}

struct Hasher {
    std::uint64_t operator()(std::int64_t value) const { return static_cast<std::uint64_t>(value); }
    std::uint64_t operator()(float value) const { return hash_bytes(std::as_bytes(std::span(&value, 1))); }
    std::uint64_t operator()(const std::string& value) const { return hash_text(value); }
    std::uint64_t operator()(const Tensor& value) const { return sample_hash(value); }
    std::uint64_t operator()(const AttributeReference& value) const { return hash_text(value.name); }
    std::uint64_t operator()(const OpaqueAttribute& value) const { return hash_text(value.bytes); }
    template <class T> std::uint64_t operator()(const std::vector<T>& values) const {
        std::uint64_t hash = values.size();
        for (const T& value : values)
            hash = mix(hash, (*this)(value));
        return hash;
    }
};

struct Speller {
    template <class T> std::string operator()(const T& value) const { return cat(value); }
    std::string operator()(const std::string& value) const { return quote(value); }
    std::string operator()(const Tensor& value) const { return cat(value.dtype(), list_text(value.shape())); }
    std::string operator()(const AttributeReference& value) const { return "@" + value.name; }
    std::string operator()(const OpaqueAttribute& /*value*/) const { return "(opaque)"; }
    template <class T> std::string operator()(const std::vector<T>& values) const {
        return cat('[', join(values, ", ", *this), ']');
    }
};

} // namespace

Attributes::Attributes(std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries)
        set(entry.name, entry.value);
}

const Attribute* Attributes::find(std::string_view name) const {
    const auto at = std::ranges::find(entries_, name, &Entry::name);
    return at == entries_.end() ? nullptr : &at->value;
}

void Attributes::set(std::string_view name, Attribute value) {
    const auto at = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.name >= name; });
    if (at != entries_.end() && at->name == name)
        at->value = std::move(value);
    else
        entries_.insert(at, {std::string(name), std::move(value)});
}

void Attributes::erase(std::string_view name) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.name == name; });
}

std::int64_t Attributes::get_int(std::string_view name, std::int64_t fallback) const {
    return typed(*this, name, fallback, "an integer");
}

float Attributes::get_float(std::string_view name, float fallback) const {
    return typed(*this, name, fallback, "a float");
}

std::string Attributes::get_string(std::string_view name, std::string_view fallback) const {
    return typed(*this, name, std::string(fallback), "a string");
}

Ints Attributes::get_ints(std::string_view name, Ints fallback) const {
    return typed(*this, name, std::move(fallback), "a list of integers");
}

Floats Attributes::get_floats(std::string_view name, Floats fallback) const {
    return typed(*this, name, std::move(fallback), "a list of floats");
}

Tensor Attributes::get_tensor(std::string_view name) const {
    return typed(*this, name, Tensor(), "a tensor");
}

std::uint64_t Attributes::hash() const {
    std::uint64_t hash = 0;
    for (const Entry& entry : entries_)
        hash = mix(mix(hash, hash_text(entry.name)), std::visit(Hasher{}, entry.value));
    return hash;
}

bool operator==(const Attributes& a, const Attributes& b) {
    return std::ranges::equal(a.entries_, b.entries_,
                              [](const auto& x, const auto& y) { return x.name == y.name && x.value == y.value; });
}

std::string to_string(const Attribute& attribute) {
    return std::visit(Speller{}, attribute);
}

std::uint64_t sample_hash(const Tensor& tensor) {
    const auto sample = tensor.bytes().first(std::min<std::size_t>(tensor.bytes().size(), 512));
    return mix(mix(static_cast<std::uint64_t>(tensor.dtype()), Hasher{}(tensor.shape())), hash_bytes(sample));
}

} // namespace reweave::ir
