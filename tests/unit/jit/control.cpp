// Bodies, and sizes that depend on data: all compiled when the model is opened.
#include "support.hpp"

using namespace reweave;
using namespace reweave::test;

namespace {

/// What is interpreted, in one compilation that agrees with the reference engine at each of `sizes`.
std::string interpreted(const std::string& graph, const std::vector<Dims>& sizes) {
    Net net;
    net.model = parse(graph);
    Engine engine(net.model, {fusion::host_machine(2)});
    Profile profile;
    for (int round = 0; round < 3; ++round) {
        for (const Dims& each : sizes) {
            INFO("sizes " << join(each));
            const std::vector<Tensor> feeds = net.feeds_for(each);
            require_close(engine.run(feeds, &profile), ops::evaluate(net.model.graph, feeds));
        }
    }
    CHECK(engine.context.statistics.compilations == 1);
    return join(profile.interpreted);
}

} // namespace

TEST_CASE("both branches are compiled, and may differ in their sizes") {
    CHECK(interpreted(R"(g (float[a, 3] x, float[b, 3] past, bool c) => (float[n, 3] y) {
        t = If(c) <then_branch = p () => (float[m, 3] u) { u = Concat<axis = 0>(past, x) },
                   else_branch = q () => (float[a, 3] v) { v = Neg(x) }>
        y = Softmax<axis = 0>(t)
    })",
                      {{2, 0}, {1, 5}, {9, 1}, {4, 4}})
              .empty());
}

TEST_CASE("a loop's state may grow") {
    CHECK(interpreted(R"(g (float[a] x) => (float[n] y, float[4] sums) <int64 trips = {4}> {
        y, sums = Loop(trips, , x) <body = step (int64 i, bool go, float[m] v) => (bool again, float[k] next, float sum) {
            again = Identity(go)
            bent = Tanh(v)
            next = Concat<axis = 0>(bent, x)
            sum = ReduceSum<keepdims = 0>(next)
        }>
    })",
                      {{3}, {1}, {20}, {0}})
              .empty());
}

TEST_CASE("a scan's body is compiled") {
    CHECK(interpreted(R"(g (float[b] start, float[a, b] x) => (float[b] last, float[a, b] all) {
        last, all = Scan(start, x) <num_scan_inputs = 1, body = step (float[b] s, float[b] row) => (float[b] t, float[b] u) {
            t = Add(s, row)
            u = Sigmoid(t)
        }>
    })",
                      {{3, 4}, {1, 1}, {7, 19}})
              .empty());
}

TEST_CASE("a loop that only fills a sequence makes none") {
    CHECK(interpreted(R"(g (float[a, b] x) => (float[a, b] y) <int64 zero = {0}> {
        shape = Shape(x)
        rows = Gather(shape, zero)
        none = SequenceEmpty()
        items = Loop(rows, , none) <body = step (int64 i, bool go, seq(float[]) before) => (bool again, seq(float[]) after) {
            again = Identity(go)
            row = Gather(x, i)
            item = Exp(row)
            after = SequenceInsert(before, item)
        }>
        joined = ConcatFromSequence<axis = 0, new_axis = 1>(items)
        y = Mul(joined, x)
    })",
                      {{3, 4}, {1, 1}, {7, 19}})
              .empty());
}

TEST_CASE("what follows a size that depends on the data is compiled too") {
    CHECK(interpreted(R"(g (float[a] x, bool[a] keep) => (float[n] y, float[a] z) <int64[1] first = {0}> {
        found = NonZero(keep)
        places = Squeeze(found, first)
        kept = Gather(x, places)
        y = CumSum(kept, first)
        z = ScatterElements(x, places, y)
    })",
                      {{9}, {1}, {40}, {0}}) == "NonZero");
    CHECK(interpreted(R"(g (int64[a] counts) => (float[n] y) <int64 zero = {0}, int64 one = {1}> {
        total = ReduceSum<keepdims = 0>(counts)
        steps = Range(zero, total, one)
        real = Cast<to = 1>(steps)
        y = Sin(real)
    })",
                      {{9}, {1}, {40}, {0}})
              .empty());
}

TEST_CASE("scatters, the short-time Fourier transform and resizing take any size") {
    CHECK(interpreted(R"(g (float[2, a, 1] x, float[16] window) => (float[2, n, 9, 2] y) <int64 step = {5}> {
        y = STFT(x, step, window)
    })",
                      {{16}, {57}})
              .empty());
    CHECK(interpreted(R"(g (float[2, a] x, int64[b, 1] rows, float[b, a] new) => (float[2, a] y) {
        y = ScatterND<reduction = "add">(x, rows, new)
    })",
                      {{5, 3}, {19, 0}, {1, 7}})
              .empty());
    CHECK(interpreted(R"(g (float[1, 8, a, b] x, float[8] k) => (float[1, 2, n, m] y, float[1, 32, p, q] z)
                         <float[4] scales = {1, 1, 2, 2}> {
        wide = Resize<mode = "linear">(x, , scales)
        plain = InstanceNormalization(wide, k, k)
        y = DepthToSpace<blocksize = 2>(plain)
        z = SpaceToDepth<blocksize = 2>(plain)
    })",
                      {{5, 3}, {1, 1}, {12, 17}})
              .empty());
}
