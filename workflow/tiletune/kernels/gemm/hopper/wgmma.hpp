// wgmma.m64nN, 32 bytes deep, with its right operand in shared memory, for every N from 16 that is a multiple of 8.
#pragma once

#include "platform.hpp"

namespace tiletune::gemm::hopper {

// The descriptor of an operand with the 128-byte swizzle. Groups of eight lines are 1024 bytes apart. If lines run
// along m or n, groups of 64 rows or columns are 8192 bytes apart.
TILETUNE_DEVICE uint64_t matrix_descriptor(uint32_t address) {
    constexpr uint64_t leading = 8192 >> 4, stride = 1024 >> 4, swizzle = 1;
    return swizzle << 62 | stride << 32 | leading << 16 | (address & 0x3ffff) >> 4;
}

TILETUNE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TILETUNE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
TILETUNE_DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The compiler does not know that wgmma writes its accumulators asynchronously. This stops it from moving their uses
// across a wait.
template <class Sum, int Count>
TILETUNE_DEVICE void fence_accumulators(Sum (&acc)[Count]) {
#pragma unroll
    for (Sum& value : acc) {
        if constexpr (is_int32<Sum>)
            asm volatile("" : "+r"(value)::"memory");
        else
            asm volatile("" : "+f"(value)::"memory");
    }
}

template <int Strips, int Count>
TILETUNE_DEVICE void clear_accumulators(float (&acc)[Strips][Count]) {
#pragma unroll
    for (auto& strip : acc)
#pragma unroll
        for (float& value : strip) value = 0;
}

// Before CUDA 12.9, ptxas waits after every MMA if the accumulators start without a value, though the first MMA
// overwrites them.
constexpr bool needs_defined_accumulators = __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 9;

// The instruction names each of its N / 2 registers, so the lists are built up four at a time.
// clang-format off
#define TT_FOUR(kind, i) kind(d[i]), kind(d[i + 1]), kind(d[i + 2]), kind(d[i + 3])
#define TT_NAMES_8 "%0, %1, %2, %3"
#define TT_NAMES_16 TT_NAMES_8 ", %4, %5, %6, %7"
#define TT_NAMES_24 TT_NAMES_16 ", %8, %9, %10, %11"
#define TT_NAMES_32 TT_NAMES_24 ", %12, %13, %14, %15"
#define TT_NAMES_40 TT_NAMES_32 ", %16, %17, %18, %19"
#define TT_NAMES_48 TT_NAMES_40 ", %20, %21, %22, %23"
#define TT_NAMES_56 TT_NAMES_48 ", %24, %25, %26, %27"
#define TT_NAMES_64 TT_NAMES_56 ", %28, %29, %30, %31"
#define TT_NAMES_72 TT_NAMES_64 ", %32, %33, %34, %35"
#define TT_NAMES_80 TT_NAMES_72 ", %36, %37, %38, %39"
#define TT_NAMES_88 TT_NAMES_80 ", %40, %41, %42, %43"
#define TT_NAMES_96 TT_NAMES_88 ", %44, %45, %46, %47"
#define TT_NAMES_104 TT_NAMES_96 ", %48, %49, %50, %51"
#define TT_NAMES_112 TT_NAMES_104 ", %52, %53, %54, %55"
#define TT_NAMES_120 TT_NAMES_112 ", %56, %57, %58, %59"
#define TT_NAMES_128 TT_NAMES_120 ", %60, %61, %62, %63"
#define TT_NAMES_136 TT_NAMES_128 ", %64, %65, %66, %67"
#define TT_NAMES_144 TT_NAMES_136 ", %68, %69, %70, %71"
#define TT_NAMES_152 TT_NAMES_144 ", %72, %73, %74, %75"
#define TT_NAMES_160 TT_NAMES_152 ", %76, %77, %78, %79"
#define TT_NAMES_168 TT_NAMES_160 ", %80, %81, %82, %83"
#define TT_NAMES_176 TT_NAMES_168 ", %84, %85, %86, %87"
#define TT_NAMES_184 TT_NAMES_176 ", %88, %89, %90, %91"
#define TT_NAMES_192 TT_NAMES_184 ", %92, %93, %94, %95"
#define TT_NAMES_200 TT_NAMES_192 ", %96, %97, %98, %99"
#define TT_NAMES_208 TT_NAMES_200 ", %100, %101, %102, %103"
#define TT_NAMES_216 TT_NAMES_208 ", %104, %105, %106, %107"
#define TT_NAMES_224 TT_NAMES_216 ", %108, %109, %110, %111"
#define TT_NAMES_232 TT_NAMES_224 ", %112, %113, %114, %115"
#define TT_NAMES_240 TT_NAMES_232 ", %116, %117, %118, %119"
#define TT_NAMES_248 TT_NAMES_240 ", %120, %121, %122, %123"
#define TT_NAMES_256 TT_NAMES_248 ", %124, %125, %126, %127"
#define TT_ACC_8(kind) TT_FOUR(kind, 0)
#define TT_ACC_16(kind) TT_ACC_8(kind), TT_FOUR(kind, 4)
#define TT_ACC_24(kind) TT_ACC_16(kind), TT_FOUR(kind, 8)
#define TT_ACC_32(kind) TT_ACC_24(kind), TT_FOUR(kind, 12)
#define TT_ACC_40(kind) TT_ACC_32(kind), TT_FOUR(kind, 16)
#define TT_ACC_48(kind) TT_ACC_40(kind), TT_FOUR(kind, 20)
#define TT_ACC_56(kind) TT_ACC_48(kind), TT_FOUR(kind, 24)
#define TT_ACC_64(kind) TT_ACC_56(kind), TT_FOUR(kind, 28)
#define TT_ACC_72(kind) TT_ACC_64(kind), TT_FOUR(kind, 32)
#define TT_ACC_80(kind) TT_ACC_72(kind), TT_FOUR(kind, 36)
#define TT_ACC_88(kind) TT_ACC_80(kind), TT_FOUR(kind, 40)
#define TT_ACC_96(kind) TT_ACC_88(kind), TT_FOUR(kind, 44)
#define TT_ACC_104(kind) TT_ACC_96(kind), TT_FOUR(kind, 48)
#define TT_ACC_112(kind) TT_ACC_104(kind), TT_FOUR(kind, 52)
#define TT_ACC_120(kind) TT_ACC_112(kind), TT_FOUR(kind, 56)
#define TT_ACC_128(kind) TT_ACC_120(kind), TT_FOUR(kind, 60)
#define TT_ACC_136(kind) TT_ACC_128(kind), TT_FOUR(kind, 64)
#define TT_ACC_144(kind) TT_ACC_136(kind), TT_FOUR(kind, 68)
#define TT_ACC_152(kind) TT_ACC_144(kind), TT_FOUR(kind, 72)
#define TT_ACC_160(kind) TT_ACC_152(kind), TT_FOUR(kind, 76)
#define TT_ACC_168(kind) TT_ACC_160(kind), TT_FOUR(kind, 80)
#define TT_ACC_176(kind) TT_ACC_168(kind), TT_FOUR(kind, 84)
#define TT_ACC_184(kind) TT_ACC_176(kind), TT_FOUR(kind, 88)
#define TT_ACC_192(kind) TT_ACC_184(kind), TT_FOUR(kind, 92)
#define TT_ACC_200(kind) TT_ACC_192(kind), TT_FOUR(kind, 96)
#define TT_ACC_208(kind) TT_ACC_200(kind), TT_FOUR(kind, 100)
#define TT_ACC_216(kind) TT_ACC_208(kind), TT_FOUR(kind, 104)
#define TT_ACC_224(kind) TT_ACC_216(kind), TT_FOUR(kind, 108)
#define TT_ACC_232(kind) TT_ACC_224(kind), TT_FOUR(kind, 112)
#define TT_ACC_240(kind) TT_ACC_232(kind), TT_FOUR(kind, 116)
#define TT_ACC_248(kind) TT_ACC_240(kind), TT_FOUR(kind, 120)
#define TT_ACC_256(kind) TT_ACC_248(kind), TT_FOUR(kind, 124)

#define TT_ISSUE(n, shape_and_types, options, kind, a_at, b_at, keep_at)                       \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #keep_at ", 0;\n"                    \
                 "wgmma.mma_async.sync.aligned.m64n" #n shape_and_types " {" TT_NAMES_##n "}," \
                 " %" #a_at ", %" #b_at ", keep" options "; }"                                 \
                 : TT_ACC_##n(kind) : "l"(a), "l"(b), "r"(int(accumulate)), "n"(int(!AKMajor)), "n"(int(!BKMajor)))

#define TT_ISSUE_16_BITS(n, types, a_at, b_at, keep_at, a_flag_at, b_flag_at) \
    TT_ISSUE(n, "k16.f32" types, ", 1, 1, %" #a_flag_at ", %" #b_flag_at, "+f", a_at, b_at, keep_at)
#define TT_ISSUE_FLOAT8(n, types, a_at, b_at, keep_at, ...) \
    TT_ISSUE(n, "k32.f32" types, ", 1, 1", "+f", a_at, b_at, keep_at)
#define TT_ISSUE_INT8(n, a_at, b_at, keep_at, ...) TT_ISSUE(n, "k32.s32.s8.s8", "", "+r", a_at, b_at, keep_at)

#define TT_ISSUE_FROM_REGISTERS(n, types, a0_at, a1_at, a2_at, a3_at, b_at)                       \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32" types " {" TT_NAMES_##n "},"    \
                 " {%" #a0_at ", %" #a1_at ", %" #a2_at ", %" #a3_at "}, %" #b_at ", 1, 1, 1, 0;" \
                 : TT_ACC_##n("+f") : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))

// d = a b, plus d if `accumulate`. The form with a in registers always accumulates. The arguments after N are the
// numbers of the five asm operands after the accumulators.
#define TILETUNE_DEFINE_WGMMA(n, ...)                                                                            \
    template <>                                                                                                  \
    struct tiletune::gemm::hopper::Wgmma<n> {                                                                    \
        template <class A, class B, bool AKMajor, bool BKMajor>                                                  \
        static TILETUNE_DEVICE void from_shared(SumOf<A> (&d)[n / 2], uint64_t a, uint64_t b, bool accumulate) { \
            if constexpr (is_fp16<A>) TT_ISSUE_16_BITS(n, ".f16.f16", __VA_ARGS__);                              \
            else if constexpr (is_bf16<A>) TT_ISSUE_16_BITS(n, ".bf16.bf16", __VA_ARGS__);                       \
            else if constexpr (is_int8<A>) TT_ISSUE_INT8(n, __VA_ARGS__);                                        \
            else if constexpr (is_fp8<A> && is_fp8<B>) TT_ISSUE_FLOAT8(n, ".e4m3.e4m3", __VA_ARGS__);            \
            else if constexpr (is_fp8<A>) TT_ISSUE_FLOAT8(n, ".e4m3.e5m2", __VA_ARGS__);                         \
            else if constexpr (is_fp8<B>) TT_ISSUE_FLOAT8(n, ".e5m2.e4m3", __VA_ARGS__);                         \
            else TT_ISSUE_FLOAT8(n, ".e5m2.e5m2", __VA_ARGS__);                                                  \
        }                                                                                                        \
        template <class T>                                                                                       \
        static TILETUNE_DEVICE void from_registers(float (&d)[n / 2], const uint32_t (&a)[4], uint64_t b) {      \
            if constexpr (is_fp16<T>) TT_ISSUE_FROM_REGISTERS(n, ".f16.f16", __VA_ARGS__);                       \
            else TT_ISSUE_FROM_REGISTERS(n, ".bf16.bf16", __VA_ARGS__);                                          \
        }                                                                                                        \
    }
// clang-format on

// A kernel's source defines only its own width. Parsing all of them would take a third of a kernel's compile time.
template <int N>
struct Wgmma;

}  // namespace tiletune::gemm::hopper
