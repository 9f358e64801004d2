// The public session, and the runtime under it.
#include "support.hpp"

#include "io/io.hpp"
#include "jit/memory.hpp"

#include <catch2/matchers/catch_matchers_string.hpp>

using namespace reweave;
using namespace reweave::test;
using Catch::Matchers::ContainsSubstring;

namespace {

ir::Model parse(const std::string& graph) {
    return io::parse_text(R"(<ir_version: 9, opset_import: ["" : 19]> )" + graph);
}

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

TEST_CASE("the cache of shapes is bounded, and its variants share packed weights") {
    jit::Engine engine(parse("g (float[n, 2] x) => (float[n, 1] y) <float[2, 1] w = {1, 10}> { y = MatMul(x, w) }"),
                       {fusion::host_machine(1)});
    for (Int rows = 1; rows <= 18; ++rows) {
        const Tensor x = Tensor::from_ints(DType::f32, {rows, 2}, fusion::iota(2 * rows));
        CHECK(engine.run({&x, 1})[0].int_at(rows - 1) == 22 * rows - 12);
    }
    CHECK(engine.variant_count() == jit::Engine::most_variants);
    CHECK(engine.context().weights.size() == 1);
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
