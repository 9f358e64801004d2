// Rule sets: finding their matches, and rewriting with them.
#pragma once

#include <reweave/detail/term.hpp>
#include <reweave/model.hpp>
#include <reweave/report.hpp>

namespace reweave {

namespace matching {
struct Compiled;
}

/// Immutable and cheap to copy; any number of threads may use one at once.
class RuleSet {
  public:
    /// A `.rwa` file, as `reweave compile` writes it. Throws `Error` on a damaged or newer one.
    static RuleSet load(const std::string& path);
    static RuleSet load_bytes(std::string_view bytes);
    /// What `reweave optimize` applies.
    static RuleSet standard();

    /// The rules, in order of priority.
    [[nodiscard]] std::vector<std::string> rule_names() const;

  private:
    friend struct detail::Access;
    RuleSet() = default;
    std::shared_ptr<const matching::Compiled> compiled_;
};

/// What a variable stands for.
class Binding {
  public:
    /// False for an optional variable that is absent.
    explicit operator bool() const { return !term_.is(detail::Term::Kind::absent); }

    /// `T` is `Value`, `Tensor` (of a constant), `Dimension`, `bool`, `std::int64_t`, `double`, `std::string`, `DType`,
    /// or a `std::vector` of those. An absent variable gives `T{}`; one of another type throws `Error`.
    template <class T> [[nodiscard]] T as() const {
        T result{};
        if (*this)
            read(result);
        return result;
    }

  private:
    friend struct detail::Access;
    void read(Value& out) const;
    void read(Tensor& out) const;
    void read(Dimension& out) const;
    void read(std::string& out) const;
    void read(bool& out) const { out = term_.as_bool(); }
    void read(std::int64_t& out) const { out = term_.as_int(); }
    void read(double& out) const { out = term_.as_real(); }
    void read(DType& out) const { out = term_.as_dtype(); }
    void read(Binding& out) const { out = *this; }
    template <class T> void read(std::vector<T>& out) const {
        Binding item = *this;
        for (const detail::Term& term : term_.as_list()) {
            item.term_ = term;
            out.push_back(item.as<T>());
        }
    }

    const ir::Graph* graph_ = nullptr;
    detail::Term term_;
};

struct Match {
    /// Of the pattern or rule.
    std::string name;
    Value root;
    /// All of them, `root` first.
    std::vector<Value> roots;
    std::map<std::string, Binding, std::less<>> bindings;

    /// Throws `Error` if there is no such variable.
    const Binding& operator[](std::string_view variable) const;
};

/// The matches of the pattern or rule `name`, one for each root, in graph order. With no name, those
/// of every rule and parameterless pattern that the rule file itself declares.
std::vector<Match> find(const Model& model, const RuleSet& rules, std::string_view name = {},
                        const Options& options = {});

/// Tells the model what the set's `extern op`s mean, so that it can infer and run them. No rule is applied.
void declare(Model& model, const RuleSet& rules, const Options& options = {});

/// Applies the rules to a fixed point, then searches their laws. If it throws, the model is still
/// valid and computes what it did, but may be partly rewritten.
Report rewrite(Model& model, const RuleSet& rules, const Options& options = {});
/// On one root, the earlier set wins.
Report rewrite(Model& model, const std::vector<RuleSet>& sets, const Options& options = {});

/// Builds the value that replaces a match's root, or gives an absent one to leave the match alone.
/// With several roots, the outputs of that value's node replace them in order.
using Replace = std::function<Value(const Match&, Builder&)>;
/// Treats the pattern or rule `name` as a rule whose replacement is `replace`: it runs to a fixed
/// point, under all the guarantees of the engine.
Report rewrite(Model& model, const RuleSet& rules, std::string_view name, const Replace& replace,
               const Options& options = {});

/// What `reweave optimize` does: `first`, then the standard rules, with folding and merging.
Report optimize(Model& model, const std::vector<RuleSet>& first = {}, Options options = {});

} // namespace reweave
