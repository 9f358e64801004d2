#include "jit/compiler.hpp"

#include "jit/code_cache.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include <array>
#include <map>
#include <utility>

namespace reweave::jit {
namespace {

/// Part of every key. It must change with any setting below that changes the code.
constexpr std::string_view settings = "reweave 3, LLVM " LLVM_VERSION_STRING;

template <class T, void (*dispose)(T*)> struct Disposer {
    void operator()(T* handle) const { dispose(handle); }
};
template <class T, void (*dispose)(T*)> using Owned = std::unique_ptr<T, Disposer<T, dispose>>;
using Buffer = Owned<LLVMOpaqueMemoryBuffer, LLVMDisposeMemoryBuffer>;
using TargetMachine = Owned<LLVMOpaqueTargetMachine, LLVMDisposeTargetMachine>;

std::string take(char* message) {
    const Owned<char, LLVMDisposeMessage> owned(message);
    return message != nullptr ? message : "";
}

void check(bool failed, char* message) {
    const std::string text = take(message);
    if (failed)
        fail<InternalError>("LLVM: ", text);
}

void check(LLVMErrorRef error) {
    if (error == nullptr)
        return;
    const Owned<char, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
    fail("cannot load generated code: ", message.get());
}

bool initialise() {
    // The generators order their own instructions and step their own pointers. LLVM's scheduler, and its regrouping
    // of integer sums, make a full register tile spill, and its strength reduction takes a third of the time.
    // There is no switch for them but these, which reach only this library's copy of LLVM.
    constexpr std::array arguments{
        "reweave",
        "-enable-misched=false",
        "-disable-lsr",
#ifdef __x86_64__
        "-x86-machine-combiner=false",
#endif
    };
    LLVMParseCommandLineOptions(arguments.size(), arguments.data(), "");
    return LLVMInitializeNativeTarget() == 0 && LLVMInitializeNativeAsmPrinter() == 0;
}

struct Target {
    std::string triple, processor, features;
};

Target target_of([[maybe_unused]] const fusion::Machine& machine) {
    static const bool ready = initialise();
    if (!ready)
        fail<Unsupported>("unsupported processor: this LLVM cannot generate code for it");
    Target target{take(LLVMGetDefaultTargetTriple()), take(LLVMGetHostCPUName()), take(LLVMGetHostCPUFeatures())};
#ifdef __x86_64__
    // Turning a feature off turns off all that build on it.
    if (machine.isa == "sse")
        target.features += ",-avx";
    else if (machine.isa == "avx2")
        target.features += ",-avx512f";
#endif
    return target;
}

TargetMachine machine_for(const Target& target) {
    LLVMTargetRef found = nullptr;
    char* message = nullptr;
    const bool failed = LLVMGetTargetFromTriple(target.triple.c_str(), &found, &message) != 0;
    check(failed, message);
    return TargetMachine(LLVMCreateTargetMachine(found, target.triple.c_str(), target.processor.c_str(),
                                                 target.features.c_str(), LLVMCodeGenLevelLess, LLVMRelocPIC,
                                                 LLVMCodeModelSmall));
}

std::string symbol_of(const std::string& module) {
    return cat("kernel_", hash_text(module));
}

std::string compile_object(const std::string& text, const Target& target, LLVMTargetMachineRef machine) {
    const Owned<LLVMOpaqueContext, LLVMContextDispose> context(LLVMContextCreate());
    const Buffer source(LLVMCreateMemoryBufferWithMemoryRange(text.c_str(), text.size(), "kernel", 1));
    LLVMModuleRef parsed = nullptr;
    char* message = nullptr;
    bool failed = LLVMParseIRInContext2(context.get(), source.get(), &parsed, &message) != 0;
    check(failed, std::exchange(message, nullptr));
    const Owned<LLVMOpaqueModule, LLVMDisposeModule> module(parsed);
    failed = LLVMVerifyModule(parsed, LLVMReturnStatusAction, &message) != 0;
    check(failed, std::exchange(message, nullptr));
    const std::string symbol = symbol_of(text);
    LLVMSetValueName2(LLVMGetNamedFunction(parsed, "kernel"), symbol.data(), symbol.size());
    LLVMSetTarget(parsed, target.triple.c_str());
    LLVMMemoryBufferRef emitted = nullptr;
    failed = LLVMTargetMachineEmitToMemoryBuffer(machine, parsed, LLVMObjectFile, &message, &emitted) != 0;
    check(failed, message);
    const Buffer object(emitted);
    return {LLVMGetBufferStart(emitted), LLVMGetBufferSize(emitted)};
}

KernelFunction link(LLVMOrcLLJITRef jit, const std::string& object, const std::string& symbol) {
    check(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit),
                                    LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "kernel")));
    LLVMOrcExecutorAddress address = 0;
    check(LLVMOrcLLJITLookup(jit, &address, symbol.c_str()));
    return reinterpret_cast<KernelFunction>(address); // NOLINT(performance-no-int-to-ptr)
}

} // namespace

CompiledCode compile(const std::vector<std::string_view>& modules, const fusion::Machine& machine, ThreadPool& pool) {
    if (modules.empty())
        return {};
    std::map<std::string_view, KernelFunction> functions;
    std::vector<std::string> distinct;
    for (const std::string_view module : modules)
        if (functions.emplace(module, nullptr).second)
            distinct.emplace_back(module);

    const Target target = target_of(machine);
    const CodeCache cache;
    std::vector<std::string> objects(distinct.size());
    std::vector<TargetMachine> machines(pool.size());
    pool.run(distinct.size(), [&](std::size_t index, std::size_t thread) {
        const std::string& module = distinct[index];
        const std::string key =
            cat("; ", settings, " ", target.triple, " ", target.processor, " ", target.features, "\n", module);
        if (auto found = cache.find(key)) {
            objects[index] = std::move(*found);
            return;
        }
        if (!machines[thread])
            machines[thread] = machine_for(target);
        objects[index] = compile_object(module, target, machines[thread].get());
        cache.store(key, objects[index]);
    });

    LLVMOrcLLJITRef jit = nullptr;
    check(LLVMOrcCreateLLJIT(&jit, nullptr));
    CompiledCode code{
        {}, std::shared_ptr<void>(jit, [](LLVMOrcLLJITRef done) { LLVMConsumeError(LLVMOrcDisposeLLJIT(done)); })};
    for (std::size_t index = 0; index < distinct.size(); ++index)
        functions[distinct[index]] = link(jit, objects[index], symbol_of(distinct[index]));
    for (const std::string_view module : modules)
        code.functions.push_back(functions[module]);
    return code;
}

} // namespace reweave::jit
