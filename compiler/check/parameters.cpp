#include "compiler/check/parameters.hpp"

#include "compiler/check/operators.hpp"

namespace reweave::compiler {
namespace {

using Kind = Syntax::Kind;

class Inference {
  public:
    Inference(Context& context, const std::vector<Symbol>& patterns) : context_(context), first_{0} {
        for (const Symbol& pattern : patterns)
            first_.push_back(first_.back() + pattern.declaration->formals.size());
        parameters_.resize(first_.back());
        for (const Symbol& pattern : patterns)
            visit_body(pattern);
    }

    void finish() {
        // Each parameter joins the queue once, when it gets its type.
        for (std::size_t next = 0; next < typed_.size(); ++next) {
            const Parameter& source = parameters_[typed_[next]];
            for (const Use& use : source.passed)
                assign(use, source.type.value_or(core::Type{}));
        }
        for (std::size_t pattern = 0; pattern + 1 < first_.size(); ++pattern) {
            std::vector<core::Type>& types = context_.parameter_types.emplace_back();
            for (std::size_t i = first_[pattern]; i < first_[pattern + 1]; ++i)
                types.push_back(parameters_[i].type.value_or(core::Type{Base::tensor}));
        }
    }

  private:
    struct Use {
        std::size_t parameter;
        /// The levels of list that `each` adds.
        std::uint32_t lists;
    };
    struct Parameter {
        std::optional<core::Type> type;
        /// The parameters that are passed to this one.
        std::vector<Use> passed;
    };

    void visit_body(const Symbol& pattern) {
        file_ = pattern.file;
        names_.clear();
        const std::vector<Formal>& formals = pattern.declaration->formals;
        for (std::size_t i = 0; i < formals.size(); ++i)
            names_.emplace(formals[i].name.text, first_[pattern.index] + i);
        if (!formals.empty())
            visit(pattern.declaration->roots[0], {Base::tensor}, 0);
    }

    void assign(Use use, core::Type type) {
        if (parameters_[use.parameter].type)
            return;
        parameters_[use.parameter].type = {type.base, type.lists + use.lists};
        typed_.push_back(use.parameter);
    }

    [[nodiscard]] std::optional<Use> use_of(const Syntax& syntax, std::uint32_t repeats) const {
        if (syntax.is(Kind::optional))
            return use_of(syntax[0], repeats);
        const auto at = syntax.is(Kind::variable) || syntax.is(Kind::each) ? names_.find(syntax.name) : names_.end();
        if (at == names_.end())
            return std::nullopt;
        return Use{at->second, syntax.is(Kind::each) ? repeats : 0};
    }

    void visit(const Syntax& syntax, core::Type type, std::uint32_t repeats) {
        if (const std::optional<Use> use = use_of(syntax, repeats)) {
            assign(*use, type);
        } else if (syntax.is(Kind::call)) {
            visit_call(syntax, repeats);
        } else {
            for (const Syntax& child : syntax.children) {
                const bool dims = syntax.is(Kind::constrained) && &child != &syntax[0];
                visit(child, dims ? core::Type{Base::integer} : type, repeats + (syntax.is(Kind::spread) ? 1 : 0));
            }
        }
    }

    void visit_call(const Syntax& call, std::uint32_t repeats) {
        const Symbol* callee = context_.find(Space::capitalised, call[0].name, *file_);
        const bool named = callee != nullptr && callee->is(Declaration::Kind::pattern) && !callee->declaration->broken;
        for (std::size_t i = 1; i < call.children.size(); ++i) {
            const std::optional<Use> use = use_of(call[i], repeats);
            if (call[i].is(Kind::attribute))
                visit(call[i], attribute_type(call[0], call[i].name), repeats);
            else if (use && named && i <= callee->declaration->formals.size())
                parameters_[first_[callee->index] + i - 1].passed.push_back(*use);
            else if (call[0].name != "dominates" || i != 2) // the variables of a path are its own
                visit(call[i], {Base::tensor}, repeats);
        }
    }

    [[nodiscard]] core::Type attribute_type(const Syntax& callee, const std::string& name) const {
        const std::optional<Operators> operators =
            callee.is(Kind::capitalised) ? find_operators(context_, *file_, callee.name) : std::nullopt;
        return operators ? find_attribute(context_, *operators, name).value_or(core::Type{}) : core::Type{};
    }

    Context& context_;
    /// Where each pattern's parameters begin in `parameters_`.
    std::vector<std::size_t> first_;
    std::vector<Parameter> parameters_;
    std::vector<std::size_t> typed_;
    const File* file_ = nullptr;
    std::map<std::string, std::size_t> names_;
};

} // namespace

void infer_parameter_types(Context& context, const std::vector<Symbol>& patterns) {
    Inference(context, patterns).finish();
}

} // namespace reweave::compiler
