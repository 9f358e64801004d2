#include "jit/tables.hpp"

#include "fusion/loads.hpp"
#include "fusion/markers.hpp"
#include "jit/compiler.hpp"
#include "jit/memory.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>

namespace reweave::jit {
namespace {

using fusion::FusionGroup;
using fusion::Kind;
using fusion::Primitive;
using fusion::Size;
using fusion::Sizes;
using fusion::Stage;

class TableMaker {
  public:
    TableMaker(const fusion::PlannedGraph& planned, WeightStore& weights)
        : planned_(planned), plan_(planned.plan), program_(plan_.program), users_(program_.users()), weights_(weights) {
        tables_.homes.resize(program_.size());
        tables_.symbols.resize(program_.symbols.all().size());
    }

    Tables run(ThreadPool& pool) {
        give_symbols();
        add_checks();
        for (const auto& [tensor, shape] : program_.outputs)
            if (const Primitive& output = program_[tensor]; !output.is_source() && !is_given(output))
                tables_.homes[tensor].kind = Home::Kind::output;
        add_inputs();
        const std::vector<std::vector<codegen::StageCode>> codes = generate(pool);
        for (std::size_t index = 0; index < plan_.groups.size(); ++index) {
            const FusionGroup& group = plan_.groups[index];
            Instruction& instruction = tables_.instructions.emplace_back();
            instruction.summary = fusion::KernelSummary(planned_, group);
            if (program_[group.root()].is_outside())
                add_outside(group.root(), instruction);
            else
                add_kernel(group, codes[index], instruction);
        }
        for (const auto& [tensor, shape] : program_.outputs) {
            const View& view = tables_.outputs.emplace_back(view_of(tensor, shape));
            const auto is_early = [&](Register size) { return tables_.sizes.phase(size) <= filling_phases_[tensor]; };
            if (Home& home = tables_.homes[tensor]; home.kind == Home::Kind::output)
                home.place = std::ranges::all_of(view.shape, is_early) ? std::ssize(tables_.outputs) - 1 : -1;
            last_reads_.erase(tensor);
        }
        for (const auto& [home, step] : last_reads_)
            if (tables_.homes[home].kind == Home::Kind::made)
                tables_.instructions[step].frees.push_back(home);
        for (TensorId id = 0; id < program_.size(); ++id)
            if (is_given(program_[id]) || tables_.homes[id].kind == Home::Kind::output)
                tables_.borrowed.push_back(id);
        lay_out_memory();
        link(codes, pool);
        return std::move(tables_);
    }

  private:
    [[nodiscard]] bool is_given(const Primitive& tensor) const {
        return tensor.kind == Kind::input || (tensor.kind == Kind::result && !program_[tensor.operands[0]].is_anchor());
    }

    /// The register of a size that must be known by now.
    Register known(const Size& size) {
        const std::optional<Register> found = tables_.sizes.add(size);
        if (!found || tables_.sizes.phase(*found) > phase_)
            fail<fusion::TooGeneral>("the size ", size, " is needed before it is known");
        return *found;
    }

    std::vector<Register> known(const Sizes& sizes) {
        std::vector<Register> registers;
        for (const Size& size : sizes)
            registers.push_back(known(size));
        return registers;
    }

    /// Each external or read that gives symbols their values starts a phase.
    void give_symbols() {
        const auto& symbols = program_.symbols.all();
        std::size_t phases = 1;
        for (TensorId id = 0; id < program_.size(); ++id) {
            const Primitive& primitive = program_[id];
            for (const Int symbol : primitive.symbols) {
                if (symbol < 0)
                    continue;
                const auto [start, is_new] =
                    starts_.try_emplace(primitive.kind == Kind::read ? id : primitive.operands[0], phases);
                phases += is_new ? 1 : 0;
                tables_.symbols[symbol] = tables_.sizes.give(symbols[symbol].size, start->second);
            }
        }
        tables_.phases.resize(phases);
        for (std::size_t number = 0; number < symbols.size(); ++number) {
            const fusion::Symbols::Symbol& symbol = symbols[number];
            if (!symbol.formula && symbol.epoch == 0)
                tables_.symbols[number] = tables_.sizes.give(symbol.size, 0);
            std::vector<Register> arguments;
            for (const Size& parameter : symbol.parameters)
                if (const std::optional<Register> found = tables_.sizes.add(parameter))
                    arguments.push_back(*found);
            if (symbol.formula && arguments.size() == symbol.parameters.size()) {
                tables_.sizes.derive(symbol.size, std::move(arguments), symbol.formula);
                tables_.symbols[number] = tables_.sizes.add(symbol.size);
            }
        }
    }

    void add_checks() {
        for (const fusion::Symbols::Guard& guard : program_.symbols.guards()) {
            const auto left = tables_.sizes.add(guard.left), right = tables_.sizes.add(guard.right);
            if (!left || !right)
                fail<fusion::TooGeneral>(guard.subject, " has a condition that cannot be checked");
            const std::size_t phase = std::max(tables_.sizes.phase(*left), tables_.sizes.phase(*right));
            tables_.phases[phase].checks.push_back({*left, *right, guard.at_most, guard.subject});
        }
    }

    void add_inputs() {
        std::unordered_set<Size, ir::DimHash> given;
        std::vector<TensorId> homes(planned_.inputs.size(), fusion::no_tensor);
        for (TensorId id = 0; id < program_.size(); ++id)
            if (program_[id].kind == Kind::input)
                homes[program_[id].axis] = id;
        for (std::size_t slot = 0; slot < homes.size(); ++slot) {
            const Sizes shape = planned_.inputs[slot].value_or(Sizes());
            Arrival input{{homes[slot], known(shape)}, slot};
            for (const Size& size : shape)
                input.gives.push_back(!size.is_known() && given.insert(size).second);
            if (input.home != fusion::no_tensor || !shape.empty())
                tables_.inputs.push_back(std::move(input));
        }
    }

    [[nodiscard]] Size stored_bytes(TensorId id) const {
        return plan_.extent(id) * static_cast<Int>(size_of(program_[id].dtype));
    }

    /// Notes that the current instruction reads or writes the home.
    void touch(TensorId id) {
        const Primitive& tensor = program_[id];
        Home& home = tables_.homes[id];
        const bool is_first = last_reads_.insert_or_assign(id, tables_.instructions.size() - 1).second;
        if (!is_first || home.dtype != DType::undefined)
            return;
        home.dtype = tensor.dtype;
        home.opaque = tensor.opaque;
        home.bytes = known(stored_bytes(id));
        if (tensor.kind == Kind::constant) {
            home.kind = Home::Kind::constant;
            home.constant = weights_.keep(tensor.constant);
        } else if (tensor.kind == Kind::table) {
            home.kind = Home::Kind::table;
            Phase::Table table{id, known(tensor.parameters), tensor.fill};
            std::size_t phase = tables_.sizes.phase(home.bytes);
            for (const Register parameter : table.parameters)
                phase = std::max(phase, tables_.sizes.phase(parameter));
            tables_.phases[phase].tables.push_back(std::move(table));
        } else if (is_given(tensor)) {
            home.kind = tensor.kind == Kind::input ? Home::Kind::given : Home::Kind::made;
        } else {
            tables_.instructions.back().fills.push_back(id);
            filling_phases_[id] = phase_;
        }
    }

    Address address_of(TensorId id) {
        const fusion::Layout& layout = plan_.layouts[id];
        touch(layout.home);
        return {layout.home, known(layout.offset * static_cast<Int>(size_of(program_[id].dtype)))};
    }

    View view_of(TensorId id, const Sizes& shape) {
        touch(id);
        return {id, known(shape)};
    }

    void add_outside(TensorId id, Instruction& instruction) {
        const Primitive& call = program_[id];
        const ir::Node& node = planned_.graph[call.node];
        const auto view = [&](TensorId operand) {
            return view_of(program_.unshaped(operand), program_[operand].shape);
        };
        instruction.subject = ir::describe(planned_.graph, call.node);
        if (call.kind == Kind::read) {
            instruction.kind = Instruction::Kind::read;
            instruction.operands = {view(call.operands[0])};
            for (std::size_t element = 0; element < call.symbols.size(); ++element)
                if (call.symbols[element] >= 0)
                    instruction.reads.emplace_back(element, *tables_.symbols[call.symbols[element]]);
        } else {
            instruction.kind =
                node.op == fusion::markers::control() ? Instruction::Kind::control : Instruction::Kind::interpret;
            instruction.op = node.op;
            instruction.attributes = node.attributes;
            instruction.outputs = node.outputs.size();
            auto next = call.operands.begin();
            for (const ir::ValueId operand : node.operands)
                instruction.operands.push_back(operand ? view(*next++) : View());
        }
        if (instruction.kind == Instruction::Kind::control)
            instruction.subject = planned_.controls[instruction.control = node.attributes.get_int("index", 0)].subject;
        if (const auto start = starts_.find(id); start != starts_.end())
            instruction.phase = phase_ = start->second;
        for (const TensorId user : users_[id]) {
            const Primitive& result = program_[user];
            Arrival arrival{view_of(user, result.shape), static_cast<std::size_t>(result.axis)};
            arrival.gives.resize(arrival.shape.size());
            for (std::size_t axis = 0; axis < result.symbols.size(); ++axis) {
                arrival.gives[axis] = result.symbols[axis] >= 0;
                if (arrival.gives[axis])
                    arrival.shape[axis] = *tables_.symbols[result.symbols[axis]];
            }
            instruction.results.push_back(std::move(arrival));
        }
    }

    std::size_t scheduling_of(const FusionGroup& group) {
        Scheduling own;
        std::uint64_t key = 0;
        for (std::size_t i = 0; i < group.stages.size(); ++i) {
            own.forms.push_back(form_of(plan_, group.stages, i));
            own.extents.push_back(extents_of(plan_, group.stages, i).map([&](const Size& size) {
                key = mix(key, size.hash());
                return known(size);
            }));
        }
        if (!group.stages[0].open)
            own.fixed = group.schedule;
        for (auto [entry, last] = shared_.equal_range(key); entry != last && !own.fixed; ++entry)
            if (const Scheduling& other = tables_.schedulings[entry->second];
                other.forms == own.forms && other.extents == own.extents)
                return entry->second;
        if (!own.fixed)
            shared_.emplace(key, tables_.schedulings.size());
        tables_.schedulings.push_back(std::move(own));
        return tables_.schedulings.size() - 1;
    }

    void add_kernel(const FusionGroup& group, const std::vector<codegen::StageCode>& codes, Instruction& instruction) {
        instruction.scheduling = scheduling_of(group);
        instruction.root = address_of(group.root());
        for (const TensorId result : group.stages.back().results)
            touch(result);
        for (std::size_t i = 0; i < codes.size(); ++i) {
            const Stage& stage = group.stages[i];
            Function& function = instruction.functions.emplace_back();
            for (const TensorId input : codes[i].inputs)
                function.inputs.push_back(i > 0 && input == group.stages[i - 1].root ? Address{Function::band}
                                                                                     : address_of(input));
            function.sizes = known(codes[i].sizes);
            function.scratch = known(codes[i].scratch_bytes);
            function.scratch_per_line = known(codes[i].scratch_per_line);
            if (plan_.has_weights(stage))
                function.weights = weights_.pack(plan_.weights_of(stage), codegen::packing_of(plan_, stage));
            for (const codegen::Failure& failure : codes[i].failures)
                function.failures.push_back(cat(ir::describe(planned_.graph, failure.node), ": ", failure.cause));
            tables_.most_inputs = std::max(tables_.most_inputs, function.inputs.size());
            tables_.most_sizes = std::max(tables_.most_sizes, function.sizes.size());
        }
    }

    void lay_out_memory() {
        std::array<std::vector<Lifetime>, 2> lifetimes;
        std::array<std::vector<TensorId>, 2> homes;
        for (std::size_t step = 0; step < tables_.instructions.size(); ++step) {
            for (const TensorId id : tables_.instructions[step].fills) {
                if (tables_.homes[id].kind == Home::Kind::output)
                    continue;
                const Size bytes = stored_bytes(id);
                const std::size_t side = bytes.is_known() ? 0 : 1;
                lifetimes[side].push_back(
                    {step, last_reads_.at(id), side == 0 ? bytes.value() : program_.typical(bytes)});
                homes[side].push_back(id);
            }
        }
        tables_.arena_bytes = assign_offsets(lifetimes[0]);
        tables_.buffers = assign_buffers(lifetimes[1]);
        auto needed = static_cast<double>(tables_.arena_bytes);
        for (const auto& output : program_.outputs)
            needed += program_[output.tensor].size.is_known() ? program_[output.tensor].bytes() : 0;
        require_memory(needed);
        for (std::size_t side = 0; side < 2; ++side) {
            for (std::size_t i = 0; i < homes[side].size(); ++i) {
                tables_.homes[homes[side][i]].kind = side == 0 ? Home::Kind::arena : Home::Kind::buffer;
                tables_.homes[homes[side][i]].place = lifetimes[side][i].offset;
            }
        }
    }

    std::vector<std::vector<codegen::StageCode>> generate(ThreadPool& pool) const {
        std::vector<std::vector<codegen::StageCode>> codes(plan_.groups.size());
        pool.run(codes.size(),
                 [&](std::size_t index, std::size_t) { codes[index] = codegen::generate(plan_, plan_.groups[index]); });
        return codes;
    }

    void link(const std::vector<std::vector<codegen::StageCode>>& codes, ThreadPool& pool) {
        std::vector<std::string_view> modules;
        for (const auto& kernel : codes)
            for (const codegen::StageCode& code : kernel)
                modules.push_back(code.module);
        const CompiledCode compiled = compile(modules, plan_.options.machine, pool);
        tables_.code = compiled.owner;
        auto next = compiled.functions.begin();
        for (Instruction& instruction : tables_.instructions)
            for (Function& function : instruction.functions)
                function.call = *next++;
    }

    const fusion::PlannedGraph& planned_;
    const fusion::Plan& plan_;
    const fusion::Program& program_;
    std::vector<std::vector<TensorId>> users_;
    WeightStore& weights_;
    Tables tables_;
    /// By external or read: the phase that it starts.
    std::map<TensorId, std::size_t> starts_;
    std::size_t phase_ = 0;
    /// By home: the last instruction so far that reads or writes it, and the phase of the first.
    std::map<TensorId, std::size_t> last_reads_, filling_phases_;
    std::unordered_multimap<std::uint64_t, std::size_t> shared_;
};

} // namespace

Tables make_tables(const fusion::PlannedGraph& planned, WeightStore& weights, ThreadPool& pool) {
    return TableMaker(planned, weights).run(pool);
}

} // namespace reweave::jit
