"""D = alpha A B + beta C."""

from tiletune.ops.gemm import Gemm
from tiletune.problem import PLAIN_OP


class GemmUniversal(Gemm):
    name = PLAIN_OP
