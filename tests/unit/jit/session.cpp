// The public session, and the runtime under it.
#include "support.hpp"

#include "io/io.hpp"
#include "jit/memory.hpp"

#include <catch2/matchers/catch_matchers_string.hpp>

#include <thread>

using namespace reweave;
using namespace reweave::test;
using Catch::Matchers::ContainsSubstring;

namespace {

Session session_of(const std::string& graph) {
    const std::string bytes = io::save_bytes(parse(graph));
    return Session(std::as_bytes(std::span(bytes)), {.threads = 2});
}

Tensor floats(const std::vector<float>& values) {
    return Tensor::of({static_cast<Int>(values.size())}, values);
}

} // namespace

TEST_CASE("a session lists its ports, binds by name, and keeps earlier results intact") {
    Session session = session_of("g (float[n] x, float[1] k = {2}) => (float[n] y) { y = Mul(x, k) }");
    REQUIRE(session.inputs().size() == 2);
    CHECK(session.inputs()[0].shape == Dims{-1});
    CHECK(session.inputs()[1].optional);
    CHECK(session.outputs()[0].name == "y");
    CHECK_THROWS_WITH(session.run(), ContainsSubstring("'x'"));
    CHECK_THROWS_WITH(session.bind("z", floats({1})), ContainsSubstring("no input 'z'"));
    CHECK_THROWS_AS(session.run({{"x", Tensor::list(Dims{1})}}), Error);

    session.bind("x", floats({1, 2, 3}));
    const Tensor first = session.run()[0];
    CHECK(session.run({{"x", floats({4, 5, 6})}})[0] == floats({8, 10, 12}));
    CHECK(session.run({{"k", floats({-1})}})[0] == floats({-1, -2, -3}));
    CHECK(session.run({{"x", floats({})}})[0].size() == 0);
    CHECK(first == floats({2, 4, 6}));
}

TEST_CASE("bad data is an error, and the session goes on working") {
    Session session =
        session_of(R"(g (int64[2] i, int64[2] d) => (float[2] y, int64[2] q) <float[3] table = {5, 6, 7}> {
        y = Gather(table, i)
        q = Div(i, d)
    })");
    const auto run = [&](const Dims& i, const Dims& d) {
        return session.run({{"i", Tensor::list(i)}, {"d", Tensor::list(d)}});
    };
    CHECK_THROWS_WITH(run({0, 3}, {1, 1}), ContainsSubstring("Gather") && ContainsSubstring("out of range"));
    CHECK_THROWS_WITH(run({-4, Int{1} << 60}, {1, 1}), ContainsSubstring("out of range"));
    CHECK_THROWS_WITH(run({0, 1}, {1, 0}), ContainsSubstring("Div") && ContainsSubstring("division by zero"));
    CHECK(run({-1, 1}, {1, 1})[0] == floats({7, 6}));
}

TEST_CASE("an input that breaks a guess gets code of its own, which serves all that broadcast alike") {
    Session session = session_of("g (float[n] x, float[m] y) => (float[k] z) { z = Add(x, y) }");
    const auto add = [&](const std::vector<float>& x, const std::vector<float>& y) {
        return session.run({{"x", floats(x)}, {"y", floats(y)}})[0];
    };
    CHECK(add({1, 2}, {10, 20}) == floats({11, 22}));
    CHECK(add({1}, {10}) == floats({11}));
    CHECK(session.statistics().compilations == 1);
    CHECK(add({1}, {10, 20}) == floats({11, 21}));
    CHECK(add({2}, {10, 20, 30}) == floats({12, 22, 32}));
    CHECK(session.statistics().compilations == 2);
    CHECK_THROWS_AS(add({1, 2}, {10, 20, 30}), Error);
}

TEST_CASE("sizes that share a name need not be equal") {
    Session session = session_of("g (float[n] x, float[n] y) => (float[k] z) { z = Concat<axis = 0>(x, y) }");
    CHECK(session.run({{"x", floats({})}, {"y", floats({1, 2})}})[0] == floats({1, 2}));
    CHECK(session.statistics().compilations == 1);
}

TEST_CASE("a weight is held once, and narrow if its low bits are zero, also after compiling again") {
    for (const bool narrow : {false, true}) {
        Net net;
        Tensor weights = net.noise({64, 96});
        for (std::uint32_t& word : weights.mutable_data<std::uint32_t>())
            word &= narrow ? 0xFFFF0000U : ~0U;
        const ValueId sum = net.op("Add", {net.open_input({symbol(0), 64}), net.open_input({symbol(1), 64})});
        net.output(net.op("MatMul", {sum, net.model.graph.add_constant(weights)}));
        Engine engine(net.model, {fusion::host_machine(2)});
        for (const Dims& sizes : {Dims{7, 7}, Dims{1, 1}, Dims{1, 9}}) {
            const std::vector<Tensor> feeds = net.feeds_for(sizes);
            require_close(engine.run(feeds), ops::evaluate(net.model.graph, feeds), 1e-5);
            CHECK(engine.context.weights.bytes() < weights.bytes().size() * (narrow ? 3 : 6) / 4);
        }
        CHECK(engine.context.statistics.compilations == 2);
    }
}

TEST_CASE("threads that share a session each get their own results") {
    Net net;
    net.output(net.op("Softmax", {net.op("MatMul", {net.open_input({symbol(0), 48}), net.weights({48, 200})})}));
    Engine engine(net.model, {fusion::host_machine(2)});
    std::vector<std::vector<Tensor>> feeds, results(4);
    for (const Int rows : {1, 90, 33, 250})
        feeds.push_back(net.feeds_for({rows}));
    {
        std::vector<std::jthread> threads;
        threads.reserve(feeds.size());
        for (std::size_t i = 0; i < feeds.size(); ++i)
            threads.emplace_back([&, i] {
                for (int round = 0; round < 40; ++round)
                    results[i].push_back(engine.run(feeds[i])[0]);
            });
    }
    for (std::size_t i = 0; i < feeds.size(); ++i)
        require_close(results[i], std::vector(40, ops::evaluate(net.model.graph, feeds[i])[0]));
}

TEST_CASE("the pool runs each task once, and reports the first failure") {
    jit::ThreadPool pool(3);
    for (std::size_t round = 0; round < 500; ++round) {
        std::vector<int> runs(round % 9);
        pool.run(runs.size(), [&](std::size_t task, std::size_t) { ++runs[task]; });
        REQUIRE(runs == std::vector<int>(runs.size(), 1));
    }
    const auto failing = [](std::size_t task, std::size_t) {
        if (task >= 2)
            throw Error(std::to_string(task));
    };
    CHECK_THROWS_WITH(pool.run(7, failing), "2");
    CHECK_NOTHROW(pool.run(2, failing));
}

TEST_CASE("buffers that are live together never overlap, and others share memory") {
    Net random;
    std::vector<jit::Lifetime> buffers;
    Int sum = 0;
    for (std::size_t step = 0; step < 100; ++step) {
        buffers.push_back({step, step + random.pick(0, 6), random.pick(0, 5000)});
        sum += buffers.back().bytes;
    }
    CHECK(jit::assign_offsets(buffers) < sum / 4);
    for (const jit::Lifetime& a : buffers)
        for (const jit::Lifetime& b : buffers)
            if (a.first < b.first && b.first <= a.last)
                REQUIRE((a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset));
}
