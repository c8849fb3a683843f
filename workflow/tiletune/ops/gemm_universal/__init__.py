"""D = alpha A B + beta C."""

from tiletune.ops.gemm import Gemm
from tiletune.ops.gemm_universal import ck
from tiletune.problem import PLAIN_OP


class GemmUniversal(Gemm):
    name = PLAIN_OP

    def __init__(self) -> None:
        super().__init__()
        self.families = {**self.families, ck.CK: ck.family(self)}
