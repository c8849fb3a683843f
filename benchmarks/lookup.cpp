// lookup.py's timed part. It reads m, n and k: the library's rows first, and then as many problems that have none.
// Its argument is a second copy of the library, to run with another distance.
#include <dlfcn.h>
#include <tiletune.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <vector>

using Sizes = std::array<int32_t, 3>;
using Point = std::array<int32_t, 3>;

static Point logarithms(const Sizes& sizes) {
    Point point;
    for (int axis = 0; axis < 3; ++axis) point[axis] = int32_t(std::log2(sizes[axis]) * 65536 + 0.5);
    return point;
}

// The best of a few passes. Every query in a pass is another, so no branch predictor learns the answers.
template <class Lookup>
static double nanoseconds(const std::vector<Sizes>& queries, Lookup lookup) {
    std::chrono::duration<double, std::nano> least(INFINITY);
    for (int pass = 0; pass < 4; ++pass) {
        const auto start = std::chrono::steady_clock::now();
        for (const Sizes& query : queries)
            if (!lookup(query)) std::abort();
        least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
    }
    return least.count() / queries.size();
}

int main(int, char** argv) {
    std::vector<Sizes> all;
    for (Sizes sizes; std::cin >> sizes[0] >> sizes[1] >> sizes[2];) all.push_back(sizes);
    const std::vector<Sizes> rows(all.begin(), all.begin() + all.size() / 2),
        unseen(all.begin() + rows.size(), all.end());

    tiletune_args args = {TILETUNE_ABI_VERSION, 4, 2, {}, {1, 0}};
    const auto through = [&](decltype(&tiletune_select) entry_point) {
        return [&, entry_point](const Sizes& sizes) {
            const auto [m, n, k] = sizes;
            args.tensors[0] = {nullptr, TILETUNE_BF16, 2, {m, k}, {k, 1}};
            args.tensors[1] = {nullptr, TILETUNE_BF16, 2, {k, n}, {1, k}};
            args.tensors[3] = {nullptr, TILETUNE_BF16, 2, {m, n}, {n, 1}};
            return entry_point("gemm_universal", &args) != nullptr;
        };
    };
    // A library reads the environment on its first call.
    const auto select = through(tiletune_select);
    select(rows[0]);
    setenv("TILETUNE_DISTANCE", "Ratio", 1);
    const auto by_ratio =
        through(decltype (&tiletune_select)(dlsym(dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND), "tiletune_select")));

    // The barest scan for the same distance. It has its logarithms ready, and neither weighs rivals nor asks a kernel.
    std::vector<Point> points(rows.size());
    std::transform(rows.begin(), rows.end(), points.begin(), logarithms);
    volatile size_t found;
    const auto scan = [&](const Sizes& sizes) {
        const Point query = logarithms(sizes);
        size_t nearest = 0;
        int32_t least = INT32_MAX;
        for (size_t row = 0; row < points.size(); ++row) {
            int32_t distance = 0;
            for (int axis = 0; axis < 3; ++axis) distance += std::abs(points[row][axis] - query[axis]);
            if (distance < least) nearest = row, least = distance;
        }
        found = nearest;
        return true;
    };

    const std::vector<Sizes> few(unseen.begin(), unseen.begin() + 500);
    double exact = INFINITY, nearest = INFINITY, ratio = INFINITY, bare = INFINITY;
    for (int turn = 0; turn < 20; ++turn) {
        exact = std::min(exact, nanoseconds(rows, select));
        nearest = std::min(nearest, nanoseconds(unseen, select));
        ratio = std::min(ratio, nanoseconds(few, by_ratio));
        bare = std::min(bare, nanoseconds(few, scan));
    }
    std::printf("%.0f,%.0f,%.0f,%.0f,%.0f,%.0f\n", exact, nearest, ratio, ratio / nearest, bare, bare / nearest);
}
