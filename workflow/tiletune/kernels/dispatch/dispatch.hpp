// The library's two entry points. A generated file includes this one and defines `tables`.
#pragma once

#include <math.h>
#include <string.h>

#include "dispatch/key.hpp"
#include "tiletune.h"

namespace tiletune::dispatch {

using Kernel = const tiletune_launcher* (*)();

struct Row {
    Key key;
    Kernel kernel;
};

// The rows of one op, type and layout. They end with a row that has no kernel, and the tables likewise.
struct Table {
    const char* op;
    bool (*read_key)(const tiletune_args&, Key&);
    const Row* rows;
    Kernel general;
};

const Table* tables();

// Sizes count by their ratios. Alignment counts like one more size, and beta only breaks ties.
inline double distance(const Key& one, const Key& other) {
    const auto ratio = [](double a, double b) { return a > b ? a / b : b / a; };
    double product = ratio(one.alignment, other.alignment) * (one.beta_zero == other.beta_zero ? 1 : 1 + 1e-9);
    for (int axis = 0; axis < 4; ++axis) product *= ratio(one.sizes[axis], other.sizes[axis]);
    return product;
}

}  // namespace tiletune::dispatch

// A single row or column fits more than one layout, so every table that fits is searched.
const tiletune_launcher* tiletune_select(const char* op, const tiletune_args* args) {
    using namespace tiletune::dispatch;
    const tiletune_launcher* best = nullptr;
    double least = INFINITY;
    for (const Table* table = tables(); table->op; ++table) {
        Key key;
        if (strcmp(table->op, op) != 0 || !table->read_key(*args, key)) continue;
        if (!best && table->general()->supports(args)) best = table->general();
        for (const Row* row = table->rows; row->kernel; ++row) {
            const double away = distance(row->key, key);
            if (away >= least || !row->kernel()->supports(args)) continue;
            least = away;
            best = row->kernel();
        }
    }
    return best;
}

tiletune_status tiletune_launch(const tiletune_launcher* kernel, const tiletune_args* args, void* workspace,
                                size_t workspace_bytes, void* stream) {
    if (!kernel || !kernel->supports(args)) return TILETUNE_UNSUPPORTED;
    if (kernel->workspace(args) > workspace_bytes) return TILETUNE_WORKSPACE_TOO_SMALL;
    tiletune_plan plan;
    tiletune_status status = kernel->prepare(args, workspace, &plan);
    if (status != TILETUNE_OK) return status;
    status = kernel->launch(&plan, stream);
    kernel->destroy(&plan);
    return status;
}
