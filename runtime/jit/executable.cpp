#include "jit/executable.hpp"

#include "codegen/weights.hpp"
#include "io/weights.hpp"
#include "jit/compiler.hpp"
#include "jit/memory.hpp"
#include "ops/evaluate.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cstring>

namespace reweave::jit {

using fusion::Int;
using fusion::Kind;
using fusion::Stage;

namespace {

Int stored_bytes(const fusion::Plan& plan, fusion::TensorId id) {
    return plan.extent(id) * static_cast<Int>(size_of(plan.program[id].dtype));
}

bool is_external(const fusion::Plan& plan, const fusion::FusionGroup& group) {
    return plan.program[group.root()].kind == Kind::external;
}

std::byte* data_of(const Tensor& tensor) {
    return const_cast<std::byte*>(tensor.bytes().data());
}

} // namespace

Executable::Executable(ir::Graph graph, fusion::Plan plan, Context& context)
    : plan_(std::move(plan)), context_(context), kernels_(plan_.groups.size()), homes_(plan_.program.size()) {
    describe_kernels(graph);
    graph = ir::Graph();
    generate_code();
    lay_out_memory();
    pack_weights();
}

void Executable::describe_kernels(const ir::Graph& graph) {
    const auto users = plan_.program.users();
    for (std::size_t index = 0; index < kernels_.size(); ++index) {
        const fusion::FusionGroup& group = plan_.groups[index];
        Kernel& kernel = kernels_[index];
        kernel.summary = {operator_names(graph, group), describe(plan_, group), group.flops, group.bytes};
        for (const ir::NodeId node : group.nodes)
            names_[node] = ir::describe(graph, node);
        if (is_external(plan_, group)) {
            kernel.node = graph[plan_.program[group.root()].node];
            kernel.results = users[group.root()];
        }
    }
}

void Executable::generate_code() {
    std::vector<std::pair<std::size_t, std::size_t>> places;
    for (std::size_t group = 0; group < kernels_.size(); ++group)
        for (std::size_t stage = 0;
             !is_external(plan_, plan_.groups[group]) && stage < plan_.groups[group].stages.size(); ++stage)
            places.emplace_back(group, stage);
    std::vector<StageCode> codes(places.size());
    context_.pool.run(places.size(), [&](std::size_t index, std::size_t) {
        const auto& stages = plan_.groups[places[index].first].stages;
        codes[index] = generate(plan_, stages[places[index].second], places[index].second + 1 < stages.size());
    });
    std::vector<std::string> modules;
    modules.reserve(codes.size());
    for (StageCode& code : codes)
        modules.push_back(std::move(code.module));
    const CompiledCode compiled = compile(modules, plan_.options.machine, context_.pool);
    code_ = compiled.owner;

    std::size_t most_inputs = 0;
    for (std::size_t index = 0; index < places.size(); ++index) {
        const auto [group, number] = places[index];
        Kernel& kernel = kernels_[group];
        most_inputs = std::max(most_inputs, codes[index].inputs.size());
        kernel.functions.push_back({compiled.functions[index], codes[index].inputs, codes[index].failures});
        if (const auto& stages = plan_.groups[group].stages; number + 1 < stages.size()) {
            Function& function = kernel.functions.back();
            function.band = kernel.scratch;
            function.line = stored_bytes(plan_, stages[number].root) / stages[number].lines;
            kernel.scratch += fusion::round_up(function.line * stages[number].capacity, 64);
        }
    }
    for (std::size_t index = 0; index < places.size(); ++index)
        scratch_bytes_ = std::max(scratch_bytes_, kernels_[places[index].first].scratch + codes[index].scratch_bytes);
    // With room to spare, so that two threads never write one cache line.
    arguments_.assign(context_.pool.size(), std::vector<void*>(first_input_slot + most_inputs + 16));
}

void Executable::lay_out_memory() {
    const fusion::Program& program = plan_.program;
    double outside = 0;
    for (const fusion::Program::Output& output : program.outputs)
        if (!program[output.tensor].is_source() && outputs_.try_emplace(output.tensor).second)
            outside += static_cast<double>(program[output.tensor].bytes());
    std::vector<Lifetime> buffers;
    std::map<TensorId, std::size_t> buffer_of;
    for (std::size_t step = 0; step < kernels_.size(); ++step) {
        const fusion::FusionGroup& group = plan_.groups[step];
        for (const TensorId written : is_external(plan_, group) ? kernels_[step].results : std::vector{group.root()})
            if (const TensorId home = plan_.layouts[written].home; !outputs_.contains(home)) {
                if (buffer_of.emplace(home, buffers.size()).second)
                    buffers.push_back({step, step, stored_bytes(plan_, home)});
                buffers[buffer_of[home]].last = step;
            }
        for (const Stage& stage : group.stages)
            for (const TensorId input : stage.inputs)
                if (const auto found = buffer_of.find(plan_.layouts[input].home); found != buffer_of.end())
                    buffers[found->second].last = step;
    }
    const Int tensors = assign_offsets(buffers);
    const Int total = tensors + scratch_bytes_ * static_cast<Int>(context_.pool.size());
    require_memory(static_cast<double>(total) + outside);
    arena_ = allocate(total, "intermediate tensors");
    scratch_ = arena_.get() + tensors;
    for (const auto& [home, index] : buffer_of)
        homes_[home] = arena_.get() + buffers[index].offset;
    for (TensorId id = 0; id < program.size(); ++id) {
        if (program[id].kind == Kind::constant)
            homes_[id] = data_of(program[id].constant);
        else if (program[id].kind == Kind::input)
            inputs_.push_back(id);
    }
}

// One block in the order of use, so that fetching beyond one kernel's weights fetches the next's.
void Executable::pack_weights() {
    struct Job {
        const Stage* stage;
        Function* function;
        fusion::Dims key;
    };
    std::erase_if(context_.weights,
                  [](const auto& entry) { return entry.second.source.expired() || entry.second.data.expired(); });
    std::vector<Job> jobs;
    std::map<fusion::Dims, Int> offsets;
    std::vector<int> readers(plan_.program.size());
    Int total = 0;
    for (const fusion::Program::Output& output : plan_.program.outputs)
        ++readers[output.tensor];
    for (std::size_t group = 0; group < kernels_.size(); ++group) {
        const auto& stages = plan_.groups[group].stages;
        for (const TensorId input :
             is_external(plan_, plan_.groups[group]) ? stages[0].inputs : std::vector<TensorId>())
            ++readers[input];
        for (std::size_t number = 0; number < kernels_[group].functions.size(); ++number) {
            Function& function = kernels_[group].functions[number];
            for (const TensorId input : function.inputs)
                ++readers[input];
            if (!plan_.has_weights(stages[number]))
                continue;
            ++readers[stages[number].operands[1].home];
            jobs.push_back({&stages[number], &function, packing_key(plan_, stages[number])});
            if (const auto known = context_.weights.find(jobs.back().key); known != context_.weights.end())
                function.weights = known->second.data.lock();
            else if (offsets.emplace(jobs.back().key, total).second)
                total += fusion::round_up(4 * packing_of(plan_, stages[number]).size(), 64);
        }
    }
    require_memory(static_cast<double>(total));
    if (total >= Int{16} << 20U) // for less, fetching them again for the next shape would cost more than it saves
        release_compiler_pages();
    const std::shared_ptr<std::byte> block = allocate(total, "packed weights");
    std::set<fusion::Dims> done;
    // The largest first: the peak comes at the end, when the last source is held beside all the rest.
    const auto source_bytes = [&](const Job& job) { return plan_.program[job.stage->operands[1].home].bytes(); };
    std::ranges::stable_sort(jobs, std::greater(), source_bytes);
    FreedMemory freed;
    for (const Job& job : jobs) {
        Tensor& source = plan_.program[job.stage->operands[1].home].constant;
        if (!job.function->weights) {
            job.function->weights = {block, block.get() + offsets[job.key]};
            if (done.insert(job.key).second)
                context_.pool.run(packing_of(plan_, *job.stage).panels, [&](std::size_t panel, std::size_t) {
                    pack(plan_, *job.stage, static_cast<Int>(panel),
                         reinterpret_cast<float*>(job.function->weights.get()));
                });
            context_.weights[job.key] = {source.owner(), job.function->weights};
        }
        io::release_pages({source.bytes(), source.owner()});
        if (--readers[job.stage->operands[1].home] == 0) {
            source = Tensor();
            freed.add(source_bytes(job));
        }
    }
}

std::byte* Executable::address(TensorId id) const {
    const fusion::Layout& layout = plan_.layouts[id];
    return homes_[layout.home] + layout.offset * static_cast<Int>(size_of(plan_.program[id].dtype));
}

void Executable::run_task(std::size_t group, std::size_t task, std::size_t thread) {
    const Kernel& kernel = kernels_[group];
    const auto& stages = plan_.groups[group].stages;
    std::byte* memory = scratch_ + scratch_bytes_ * static_cast<Int>(thread);
    // Where line 0 would be, if the band were part of a whole tensor. That may be outside any object.
    const auto origin = [&](const Function& writer, Int first_line) {
        const auto start = reinterpret_cast<std::uintptr_t>(memory + writer.band);
        return reinterpret_cast<void*>(start - first_line * writer.line); // NOLINT(performance-no-int-to-ptr)
    };
    void** arguments = arguments_[thread].data();
    for (const fusion::Step& step : plan_.groups[group].tasks[task]) {
        const Function& function = kernel.functions[step.stage];
        if (step.carry > 0 && step.carry_from > 0)
            std::memmove(memory + function.band, memory + function.band + step.carry_from * function.line,
                         step.carry * function.line);
        arguments[output_slot] =
            step.stage + 1 < stages.size() ? origin(function, step.output_base) : address(stages.back().root);
        arguments[scratch_slot] = memory + kernel.scratch;
        arguments[weights_slot] = function.weights.get();
        for (std::size_t slot = 0; slot < function.inputs.size(); ++slot) {
            const bool is_band = step.stage > 0 && function.inputs[slot] == stages[step.stage - 1].root;
            arguments[first_input_slot + slot] =
                is_band ? origin(kernel.functions[step.stage - 1], step.input_base) : address(function.inputs[slot]);
        }
        const fusion::Block& block = step.block;
        if (const int code =
                function.call(arguments, block.line_begin, block.line_end, block.column_begin, block.column_end))
            fail(names_.at(function.failures[code - 1].node), ": ", function.failures[code - 1].cause);
    }
}

Tensor Executable::view(TensorId id, fusion::Dims shape, std::shared_ptr<const void> owner) const {
    const fusion::Primitive& tensor = plan_.program[id];
    if (tensor.kind == Kind::constant)
        return tensor.constant.reshaped(std::move(shape));
    return Tensor::borrow(tensor.dtype, std::move(shape), {address(id), static_cast<std::size_t>(tensor.bytes())},
                          std::move(owner));
}

void Executable::interpret(std::size_t group) {
    const fusion::Program& program = plan_.program;
    const fusion::Primitive& call = program[plan_.groups[group].root()];
    const ir::Node& node = kernels_[group].node;
    std::vector<Tensor> inputs(node.operands.size());
    auto next = call.operands.begin();
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        if (node.operands[slot]) {
            inputs[slot] = view(program.unshaped(*next), program[*next].shape, arena_);
            ++next;
        }
    }
    std::vector<Tensor> results;
    try {
        results = ops::evaluate(node.op, node.attributes, inputs, node.outputs.size());
    } catch (const Unsupported& error) {
        fail<Unsupported>(names_.at(call.node), ": ", error.what());
    } catch (const Error& error) {
        fail(names_.at(call.node), ": ", error.what());
    }
    for (const TensorId id : kernels_[group].results) {
        const Tensor& result = results[program[id].axis];
        if (result.shape() != program[id].shape || result.dtype() != program[id].dtype)
            fail(names_.at(call.node), " gave the shape ", list_text(result.shape()), " where the model has ",
                 list_text(program[id].shape));
        std::copy(result.bytes().begin(), result.bytes().end(), address(id));
    }
}

std::vector<Tensor> Executable::run(std::span<const Tensor> inputs, Trace* trace) {
    const fusion::Program& program = plan_.program;
    for (const TensorId id : inputs_)
        homes_[id] = data_of(inputs[program[id].axis]);
    for (auto& [id, memory] : outputs_) {
        if (memory[0].use_count() != 1)
            std::swap(memory[0], memory[1]);
        if (memory[0].use_count() != 1)
            memory[0] = allocate(program[id].bytes(), "an output");
        homes_[id] = memory[0].get();
    }
    std::size_t group = 0;
    const ThreadPool::Job job = [this, &group](std::size_t task, std::size_t thread) { run_task(group, task, thread); };
    for (; group < kernels_.size(); ++group) {
        const Stopwatch watch;
        const bool external = kernels_[group].functions.empty();
        if (external)
            interpret(group);
        else
            context_.pool.run(plan_.groups[group].tasks.size(), job);
        if (trace == nullptr)
            continue;
        const double milliseconds = watch.milliseconds();
        trace->kernels.emplace_back(kernels_[group].summary).milliseconds = milliseconds;
        if (external)
            trace->interpreted.insert(to_string(kernels_[group].node.op));
    }
    std::vector<Tensor> results;
    for (const auto& [id, shape] : program.outputs) {
        // The caller may write to a result, so it must share nothing with an input or a constant.
        const fusion::Primitive& output = program[id];
        if (output.is_source())
            results.push_back(
                Tensor::copy(output.dtype, shape, (output.constant ? output.constant : inputs[output.axis]).bytes()));
        else
            results.push_back(view(id, shape, outputs_.at(id)[0]));
    }
    return results;
}

} // namespace reweave::jit
