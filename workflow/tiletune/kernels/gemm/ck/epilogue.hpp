// CK's epilogues store A B. This one applies alpha and beta to the fp32 sums first, so they are rounded only once.
#pragma once

#include "gemm/ck/tile.hpp"

namespace tiletune::gemm::ck {

struct Factors {
    float alpha, beta;
};

// CK's kernel makes its own epilogue and hands it only "D tensors". The first is our C, and the second the Factors.
template <class Store>
struct ScaledEpilogue : Store {
    using DsDataType = ck_tile::tuple<typename Store::ODataType, float>;
    using DsLayout = ck_tile::tuple<RowMajor, RowMajor>;

    static constexpr TILETUNE_ANYWHERE ck_tile::index_t GetVectorSizeD(auto) { return 1; }

    TILETUNE_DEVICE void operator()(auto& window, const auto& sums, const auto& tensors, void* shared) const {
        const auto& carrier = tensors[ck_tile::number<1>{}].get_bottom_tensor_view().get_buffer_view();
        const Factors factors = *reinterpret_cast<const Factors*>(carrier.p_data_);
        auto values = sums;
        ck_tile::tile_elementwise_inout([&](float& value) { value *= factors.alpha; }, values);
        if (factors.beta != 0) {
            const auto c = ck_tile::make_tile_window(tensors[ck_tile::number<0>{}], sums.get_tile_distribution());
            const auto add = [&](float& value, auto old) { value += factors.beta * ck_tile::type_convert<float>(old); };
            const auto olds = ck_tile::load_tile(c);
            ck_tile::tile_elementwise_inout(add, values, olds);
        }
        Store{}(window, values, ck_tile::tuple<>{}, shared);
    }
};

}  // namespace tiletune::gemm::ck
