#include "compiler/verify/solver.hpp"

#include "support/text.hpp"

#include <dlfcn.h>
#include <z3.h>

namespace reweave::verify {
namespace {

/// Never closed: Z3 keeps state until the program ends.
void* open_z3() {
    for (const char* name : {REWEAVE_Z3_NAME, REWEAVE_Z3_PATH})
        if (void* handle = dlopen(name, RTLD_LAZY | RTLD_LOCAL))
            return handle;
    fail("cannot load Z3, which 'verify' needs: ", dlerror());
}

void* find(void* handle, const char* name) {
    void* address = dlsym(handle, name);
    if (address == nullptr)
        fail(REWEAVE_Z3_NAME, " has no function ", name);
    return address;
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define REWEAVE_Z3_FUNCTION(name)                                                                                      \
    decltype(&Z3_##name) name = reinterpret_cast<decltype(name)>(find(handle, "Z3_" #name))
// NOLINTEND(bugprone-macro-parentheses)

struct Solver::Library {
    void* handle = open_z3();
    REWEAVE_Z3_FUNCTION(mk_context);
    REWEAVE_Z3_FUNCTION(del_context);
    REWEAVE_Z3_FUNCTION(set_error_handler);
    REWEAVE_Z3_FUNCTION(eval_smtlib2_string);
    std::unique_ptr<std::remove_pointer_t<Z3_context>, decltype(&Z3_del_context)> context{nullptr, del_context};
};

Solver::Solver() = default;
Solver::~Solver() = default;

const std::string& Solver::ask(const std::string& script) {
    if (const auto known = answers_.find(script); known != answers_.end())
        return known->second;
    if (!library_)
        library_ = std::make_unique<Library>();
    auto& context = library_->context;
    if (!context) {
        context.reset(library_->mk_context(nullptr));
        library_->set_error_handler(context.get(), nullptr); // errors come back as text
    }
    return answers_[script] = library_->eval_smtlib2_string(context.get(), cat("(push)", script, "(pop)").c_str());
}

void Solver::restart() {
    if (library_)
        library_->context.reset();
}

} // namespace reweave::verify
