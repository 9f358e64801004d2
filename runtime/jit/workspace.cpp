#include "jit/workspace.hpp"

#include "jit/memory.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

namespace reweave::jit {
namespace {

using fusion::round_up;
using ops::Datum;

/// So many instructions take too little time to ask before each whether to stop.
constexpr std::size_t poll_period = 16;
/// Room after each thread's arguments, so that two threads never write one cache line.
constexpr std::size_t spare_words = 16;

std::byte* data_of(const Tensor& tensor) {
    return tensor ? const_cast<std::byte*>(tensor.bytes().data()) : nullptr;
}

Tensor copy_of(const Tensor& tensor) {
    return Tensor::copy(tensor.dtype(), tensor.shape(), tensor.bytes());
}

template <class Run> Workspace::Data in_the_name_of(const std::string& subject, const Run& run) {
    try {
        return run();
    } catch (const Unsupported& error) {
        fail<Unsupported>(subject, subject.empty() ? "" : ": ", error.what());
    } catch (const InternalError&) {
        throw;
    } catch (const Error& error) {
        fail(subject, subject.empty() ? "" : ": ", error.what());
    }
}

} // namespace

struct Workspace::Launch {
    const Instruction& instruction;
    const fusion::Schedule& schedule;
    std::size_t first_task = 0;
    Int first_round = 0, end_round = 0;
    /// Each thread's memory is the stages' bands, and after `own` what the functions use.
    std::byte* scratch = nullptr;
    Int own = 0, stride = 0;
    /// By stage: where its band is in that memory, or its whole result if the stages run apart; the bytes of a line.
    std::array<Int, fusion::longest_chain> bands, lines;
    std::array<std::byte*, fusion::longest_chain> wholes;
};

std::byte* Workspace::Buffer::reserve(Int bytes) {
    if (bytes > size_) {
        // Pages cost nothing until they are touched, so room to grow is free.
        const Int room = size_ < 0 || bytes > Int{1} << 30U ? bytes : 2 * bytes;
        size_ = -1;
        memory_.reset();
        memory_ = allocate(bytes, "intermediate tensors", room);
        size_ = room;
    }
    return memory_.get();
}

Workspace::Workspace(const Tables& tables, Context& context)
    : tables_(tables), context_(context), registers_(tables.sizes.registers()), addresses_(tables.homes.size()),
      data_(tables.homes.size()), results_(tables.homes.size()),
      arena_(allocate(tables.arena_bytes, "intermediate tensors")), buffers_(tables.buffers),
      timetables_(tables.schedulings.size()),
      pointers_(context.pool.size(), std::vector<void*>(codegen::first_input_slot + tables.most_inputs + spare_words)),
      numbers_(context.pool.size(), std::vector<Int>(codegen::first_size_number + tables.most_sizes + spare_words)) {
    for (std::size_t id = 0; id < addresses_.size(); ++id) {
        const Home& home = tables.homes[id];
        addresses_[id] = home.kind == Home::Kind::arena ? arena_.get() + home.place : data_of(home.constant);
    }
}

void Workspace::receive(const Arrival& arrival, const Datum& datum) {
    if (arrival.home != fusion::no_tensor) {
        data_[arrival.home] = datum;
        addresses_[arrival.home] = data_of(datum.tensor);
    }
    if (datum.tensor && datum.tensor.rank() == arrival.shape.size())
        for (std::size_t axis = 0; axis < arrival.shape.size(); ++axis)
            if (arrival.gives[axis])
                registers_[arrival.shape[axis]] = datum.tensor.shape()[axis];
}

bool Workspace::has_shape(const Arrival& arrival, const Tensor& tensor) const {
    const auto size = [&](Register place) { return registers_[place]; };
    if (arrival.home != fusion::no_tensor && tables_.homes[arrival.home].opaque)
        return true;
    return tensor && std::ranges::equal(arrival.shape, tensor.shape(), {}, size);
}

void Workspace::start_phase(std::size_t number) {
    const Phase& phase = tables_.phases[number];
    try {
        tables_.sizes.evaluate(number, registers_);
    } catch (const Unsupported&) {
        throw;
    } catch (const Error& error) {
        throw Misfit(error.what(), number > 0);
    }
    for (const Phase::Check& check : phase.checks)
        if (const Int left = registers_[check.left], right = registers_[check.right];
            check.at_most ? left > right : left != right)
            throw Misfit(cat(check.subject, " cannot take these sizes: ", left,
                             check.at_most ? " must be at most " : " must equal ", right),
                         number > 0);
    fusion::Dims parameters;
    for (const Phase::Table& table : phase.tables) {
        parameters.clear();
        for (const Register parameter : table.parameters)
            parameters.push_back(registers_[parameter]);
        const Int bytes = registers_[tables_.homes[table.home].bytes];
        Tensor& tensor = data_[table.home].tensor;
        if (bytes == 0 || (tensor && filled_[table.home] == parameters))
            continue;
        require_memory(static_cast<double>(bytes));
        tensor = table.fill(parameters);
        filled_[table.home] = parameters;
        addresses_[table.home] = data_of(tensor);
        if (std::ssize(tensor.bytes()) != bytes) {
            tensor = Tensor();
            throw Misfit("a table of positions does not have the inferred size", number > 0);
        }
    }
}

void Workspace::find_memory(const Instruction& instruction, const Call& call) {
    for (const TensorId id : instruction.fills) {
        const Home& home = tables_.homes[id];
        if (home.kind == Home::Kind::buffer)
            addresses_[id] = buffers_[home.place].reserve(registers_[home.bytes]);
        if (home.kind != Home::Kind::output)
            continue;
        const bool may_place = call.place && home.place >= 0 && registers_[home.bytes] > 0;
        if (std::byte* const given =
                may_place ? call.place(home.place, shape_of(tables_.outputs[home.place])) : nullptr)
            results_[id] = {std::make_shared<int>(), given};
        else
            results_[id] = context_.outputs.take(registers_[home.bytes]);
        addresses_[id] = results_[id].get();
    }
}

const fusion::Schedule& Workspace::schedule_of(std::size_t number) {
    const Scheduling& scheduling = tables_.schedulings[number];
    if (scheduling.fixed)
        return *scheduling.fixed;
    Timetable& timetable = timetables_[number];
    if (timetable.run == runs_)
        return timetable.schedule;
    bool has_changed = timetable.run == 0;
    timetable.loads.resize(scheduling.forms.size());
    for (std::size_t i = 0; i < scheduling.forms.size(); ++i) {
        const fusion::Extents<Int> size = scheduling.extents[i].map([&](Register place) { return registers_[place]; });
        if (has_changed = has_changed || size != timetable.loads[i].size; has_changed)
            timetable.loads[i] = {scheduling.forms[i], size};
    }
    timetable.run = 0;
    if (has_changed)
        choose_schedule(context_.options.machine, timetable.loads, timetable.schedule);
    timetable.run = runs_;
    return timetable.schedule;
}

void Workspace::run_kernel(const Instruction& instruction) {
    const fusion::Schedule& schedule = schedule_of(instruction.scheduling);
    if (schedule.launches.empty())
        return;
    Launch launch{instruction, schedule};
    const auto& extents = tables_.schedulings[instruction.scheduling].extents;
    std::array<Int, 2> wholes{};
    Int most = 0;
    for (std::size_t i = 0; i < instruction.functions.size(); ++i) {
        const Function& function = instruction.functions[i];
        most = std::max(most,
                        registers_[function.scratch] + registers_[function.scratch_per_line] * schedule.needs[i].band);
        launch.lines[i] = registers_[extents[i].line];
        launch.bands[i] = launch.own;
        if (schedule.apart)
            wholes[i % 2] = std::max(wholes[i % 2], launch.lines[i] * registers_[extents[i].lines]);
        else
            launch.own += round_up(launch.lines[i] * schedule.needs[i].capacity, 64);
    }
    for (std::size_t i = 0; schedule.apart && i < instruction.functions.size(); ++i)
        launch.wholes[i] = between_[i % 2].reserve(wholes[i % 2]);
    // A thread's memory stays where it is from one kernel to the next, and so in its cache.
    launch.stride = scratch_stride_ = std::max(scratch_stride_, round_up(launch.own + most, 4096));
    launch.scratch = scratch_.reserve(launch.stride * static_cast<Int>(context_.pool.size()));
    const ThreadPool::Job job = [this, &launch](std::size_t task, std::size_t thread) {
        run_task(launch, task, thread);
    };
    for (const fusion::Schedule::Launch& part : schedule.launches) {
        launch.first_task = part.first_task;
        for (Int repeat = 0; repeat < part.repeats; ++repeat) {
            launch.first_round = repeat * part.rounds;
            launch.end_round = launch.first_round + part.rounds;
            context_.pool.run(part.tasks, job);
        }
    }
}

void Workspace::run_task(const Launch& launch, std::size_t task, std::size_t thread) {
    const std::vector<Function>& functions = launch.instruction.functions;
    const fusion::Schedule& schedule = launch.schedule;
    std::byte* const memory = launch.scratch + launch.stride * static_cast<Int>(thread);
    const auto address = [&](const Address& place) -> void* {
        std::byte* const start = addresses_[place.home];
        return start != nullptr ? start + registers_[place.offset] : memory; // an empty tensor may have no memory
    };
    // Where line 0 would be, if the band were part of a whole tensor. That may be outside any object.
    const auto origin = [&](std::size_t writer, Int first_line) -> void* {
        if (schedule.apart)
            return launch.wholes[writer];
        const auto start = reinterpret_cast<std::uintptr_t>(memory + launch.bands[writer]);
        return reinterpret_cast<void*>(start - first_line * launch.lines[writer]); // NOLINT(performance-no-int-to-ptr)
    };
    void** const pointers = pointers_[thread].data();
    Int* const numbers = numbers_[thread].data();
    pointers[codegen::scratch_slot] = memory + launch.own;
    pointers[codegen::numbers_slot] = numbers;
    numbers[codegen::first_round_number] = launch.first_round;
    numbers[codegen::end_round_number] = launch.end_round;
    task += launch.first_task;
    for (std::size_t next = schedule.task_starts[task]; next < schedule.task_starts[task + 1]; ++next) {
        const fusion::Step& step = schedule.steps[next];
        const Function& function = functions[step.stage];
        if (step.carry > 0 && step.carry_from > 0) {
            std::byte* const band = memory + launch.bands[step.stage];
            std::memmove(band, band + step.carry_from * launch.lines[step.stage],
                         step.carry * launch.lines[step.stage]);
        }
        pointers[codegen::output_slot] =
            step.stage + 1 < functions.size() ? origin(step.stage, step.output_base) : address(launch.instruction.root);
        pointers[codegen::weights_slot] = function.weights ? function.weights->data.get() : nullptr;
        pointers[codegen::remainders_slot] =
            function.weights ? const_cast<std::uint32_t*>(function.weights->remainders.data()) : nullptr;
        void** pointer = pointers + codegen::first_input_slot;
        for (const Address& input : function.inputs)
            *pointer++ = input.home == Function::band ? origin(step.stage - 1, step.input_base) : address(input);
        Int* number = numbers + codegen::first_size_number;
        for (const Register size : function.sizes)
            *number++ = registers_[size];
        const fusion::Block& block = step.block;
        if (const int code =
                function.call(pointers, block.line_begin, block.line_end, block.column_begin, block.column_end))
            fail(function.failures[code - 1]);
    }
}

Tensor::Dims Workspace::shape_of(const View& view) const {
    Tensor::Dims shape(view.shape.size());
    std::ranges::transform(view.shape, shape.begin(), [&](Register place) { return registers_[place]; });
    return shape;
}

Datum Workspace::lend(const View& view) const {
    if (view.home == fusion::no_tensor)
        return {};
    const Home& home = tables_.homes[view.home];
    if (!home.opaque) {
        const auto bytes = static_cast<std::size_t>(registers_[home.bytes]);
        return {Tensor::borrow(home.dtype, shape_of(view), {addresses_[view.home], bytes}, lender_)};
    }
    const Tensor& tensor = home.constant ? home.constant : data_[view.home].tensor;
    return tensor ? Datum{Tensor::borrow(tensor.dtype(), tensor.shape(), tensor.bytes(), lender_)} : data_[view.home];
}

void Workspace::run_outside(const Instruction& instruction, const Call& call, const ControlRunner& run_control) {
    Data operands;
    operands.reserve(instruction.operands.size());
    for (const View& operand : instruction.operands)
        operands.push_back(lend(operand));
    for (const auto& [element, place] : instruction.reads)
        registers_[place] = operands[0].tensor.int_at(element);
    Data results = in_the_name_of(instruction.subject, [&] {
        if (instruction.kind == Instruction::Kind::interpret)
            return ops::evaluate(instruction.op, instruction.attributes, operands, instruction.outputs, call.reference);
        return instruction.kind == Instruction::Kind::control ? run_control(instruction.control, operands, call)
                                                              : Data();
    });
    const auto is_lent = [&](const Tensor& tensor) { return tensor && tensor.owner() == lender_; };
    for (const Arrival& arrival : instruction.results) {
        Datum& result = results.at(arrival.slot);
        if (is_lent(result.tensor))
            result.tensor = copy_of(result.tensor);
        if (result.sequence && std::ranges::any_of(*result.sequence, is_lent)) {
            std::vector<Tensor> items = *result.sequence;
            for (Tensor& item : items)
                item = is_lent(item) ? copy_of(item) : item;
            result.sequence = std::make_shared<const std::vector<Tensor>>(std::move(items));
        }
        receive(arrival, result);
    }
    if (instruction.phase > 0)
        start_phase(instruction.phase);
    for (const Arrival& arrival : instruction.results) {
        const Home& home = tables_.homes[arrival.home];
        if (const Tensor& result = results[arrival.slot].tensor;
            !has_shape(arrival, result) || (!home.opaque && result.dtype() != home.dtype))
            throw Misfit(cat(instruction.subject, " gave ",
                             result ? cat(result.dtype(), list_text(result.shape())) : "no tensor",
                             " where the model has ", home.dtype, list_text(shape_of(arrival))),
                         true);
    }
}

Workspace::Data Workspace::take_outputs() {
    Data outputs;
    outputs.reserve(tables_.outputs.size());
    std::unordered_set<const void*> owners;
    for (const View& view : tables_.outputs) {
        const Home& home = tables_.homes[view.home];
        if (std::shared_ptr<std::byte>& memory = results_[view.home]) {
            const std::span<const std::byte> bytes(memory.get(), registers_[home.bytes]);
            outputs.push_back({Tensor::borrow(home.dtype, shape_of(view), bytes, std::move(memory))});
            continue;
        }
        const Tensor& given = data_[view.home].tensor;
        if (home.kind == Home::Kind::made && given && owners.insert(given.owner().get()).second) {
            outputs.push_back({home.opaque ? given : given.reshaped(shape_of(view))});
            continue;
        }
        Datum& output = outputs.emplace_back(lend(view));
        if (output.tensor)
            output.tensor = copy_of(output.tensor);
    }
    return outputs;
}

void Workspace::note(const Instruction& instruction, double milliseconds, Profile& profile) const {
    fusion::SymbolValues values;
    for (const std::optional<Register>& symbol : tables_.symbols)
        values.push_back(symbol ? registers_[*symbol] : 1);
    const fusion::KernelSummary& summary = instruction.summary;
    profile.kernels.push_back({summary.operators, summary.method, summary.flops(values), summary.bytes(values),
                               milliseconds, summary.is_integer});
    if (instruction.kind == Instruction::Kind::interpret)
        profile.interpreted.insert(to_string(instruction.op));
}

void Workspace::release() {
    for (const TensorId id : tables_.borrowed) {
        data_[id] = {};
        results_[id].reset();
    }
}

Workspace::Data Workspace::run(std::span<const Datum> inputs, const Call& call, const ControlRunner& run_control) {
    const std::unique_ptr<Workspace, void (*)(Workspace*)> releasing(this, [](Workspace* self) { self->release(); });
    ++runs_;
    for (const Arrival& input : tables_.inputs)
        receive(input, inputs[input.slot]);
    for (const Arrival& input : tables_.inputs)
        if (!input.shape.empty() && !has_shape(input, inputs[input.slot].tensor))
            throw Misfit("two inputs of a body differ in a size that they must share", false);
    start_phase(0);
    std::size_t count = 0;
    for (const Instruction& instruction : tables_.instructions) {
        if (call.reference.poll != nullptr && count++ % poll_period == 0)
            (*call.reference.poll)();
        find_memory(instruction, call);
        const bool is_timed = call.profile != nullptr && instruction.kind <= Instruction::Kind::interpret;
        const std::optional<Stopwatch> watch = is_timed ? std::optional(Stopwatch()) : std::nullopt;
        if (instruction.kind == Instruction::Kind::kernel)
            run_kernel(instruction);
        else
            run_outside(instruction, call, run_control);
        if (watch)
            note(instruction, watch->milliseconds(), *call.profile);
        for (const TensorId id : instruction.frees)
            data_[id] = {};
    }
    return take_outputs();
}

} // namespace reweave::jit
