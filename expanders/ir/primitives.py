"""The table of primitives that a reply may use."""

from collections.abc import Sequence

from expanders.ir import shapes
from expanders.ir.contracting import Convolution, MatrixProduct, Reduction
from expanders.ir.conversions import boolean, integer, integers
from expanders.ir.dtypes import ALL, BOOLS, FLOATS, NUMBERS, PART, REALS
from expanders.ir.elementwise import Binary, ComplexPart, Conversion, Magnitude, Selection, Unary
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Inferred, Primitive
from expanders.ir.signature import Access, Signature, keyword
from expanders.ir.structural import (
    Broadcasting,
    Gathering,
    Padding,
    Reshaping,
    Slicing,
    Tiling,
    Transposition,
    Unpadding,
)
from expanders.support.errors import InvalidRequest

_TO_BOOL = dict.fromkeys(ALL, "bool")
_TO_COMPLEX = {part: whole for whole, part in PART.items()}


class Write(Primitive):
    """Stores `value` in `target` once the graph has run, and gives its last operand."""

    rounds = False

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        target, value, result = operands[0], operands[1], operands[-1]
        joint = shapes.broadcast(target.shape, value.shape)
        if joint is None or not shapes.compatible(joint, target.shape):
            raise InvalidRequest(
                f"a written input must have the new shape {list(value.shape)}, got {list(target.shape)}",
                (target, "shape"),
            )
        return target.shape if len(operands) == 2 else result.shape, result.dtype, result.format


class Noise(Primitive):
    signatures = (keyword("shape", integers), keyword("seed", integer, 0), keyword("seed2", integer, 0))

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        if any(size < 0 for size in attrs["shape"]):
            raise InvalidRequest(f"{self.name} needs a known shape, got {list(attrs['shape'])}")
        return shapes.within_limits(attrs["shape"]), "float32", DEFAULT


Add = Binary("Add", NUMBERS).laws(commutes=True, identity=0)
Sub = Binary("Sub", NUMBERS).laws(identity=0)
Mul = Binary("Mul", NUMBERS).laws(commutes=True, identity=1)
RealDiv = Binary("RealDiv", FLOATS).laws(identity=1)
Div = Binary("Div", REALS).laws(identity=1)
FloorDiv = Binary("FloorDiv", REALS)
Mod = Binary("Mod", REALS)
FloorMod = Binary("FloorMod", REALS)
Pow = Binary("Pow", REALS).laws(identity=1)
# These do not commute: at a tie the gradient goes to the first operand.
Maximum = Binary("Maximum", REALS, rounds=False)
Minimum = Binary("Minimum", REALS, rounds=False)

Neg = Unary("Neg", REALS, rounds=False)
Abs = Magnitude("Abs", REALS, rounds=False)
Sign = Unary("Sign", REALS, rounds=False)
Floor = Unary("Floor", FLOATS, rounds=False)
Exp = Unary("Exp", FLOATS)
Log = Unary("Log", FLOATS)
Sqrt = Unary("Sqrt", FLOATS)
Rsqrt = Unary("Rsqrt", FLOATS)
Reciprocal = Unary("Reciprocal", FLOATS)
Tanh = Unary("Tanh", FLOATS)
Erf = Unary("Erf", FLOATS)
Sin = Unary("Sin", FLOATS)
Cos = Unary("Cos", FLOATS)
Atan = Unary("Atan", FLOATS)

Equal = Binary("Equal", REALS | BOOLS, results=_TO_BOOL, rounds=False).laws(commutes=True)
NotEqual = Binary("NotEqual", REALS | BOOLS, results=_TO_BOOL, rounds=False).laws(commutes=True)
Less = Binary("Less", REALS, results=_TO_BOOL, rounds=False)
LessEqual = Binary("LessEqual", REALS, results=_TO_BOOL, rounds=False)
Greater = Binary("Greater", REALS, results=_TO_BOOL, rounds=False)
GreaterEqual = Binary("GreaterEqual", REALS, results=_TO_BOOL, rounds=False)
LogicalAnd = Binary("LogicalAnd", BOOLS, rounds=False).laws(commutes=True)
LogicalOr = Binary("LogicalOr", BOOLS, rounds=False).laws(commutes=True)
LogicalNot = Unary("LogicalNot", BOOLS, rounds=False)
IsNan = Unary("IsNan", FLOATS, results=_TO_BOOL, rounds=False)
IsInf = Unary("IsInf", FLOATS, results=_TO_BOOL, rounds=False)
IsFinite = Unary("IsFinite", FLOATS, results=_TO_BOOL, rounds=False)
Select = Selection("Select")

CReal = ComplexPart("CReal", 0)
CImag = ComplexPart("CImag", 1)
Complex = Binary("Complex", frozenset(_TO_COMPLEX), results=_TO_COMPLEX)
Cast = Conversion("Cast")

Reshape = Reshaping("Reshape")
BroadcastTo = Broadcasting("BroadcastTo")
Tile = Tiling("Tile")
Transpose = Transposition("Transpose")
Gather = Gathering("Gather")
StridedSlice = Slicing("StridedSlice")
PadAkg = Padding("PadAkg")
UnPadAkg = Unpadding("UnPadAkg")

ReduceSum = Reduction("ReduceSum", rounds=True)
ReduceProd = Reduction("ReduceProd", rounds=True)
ReduceMax = Reduction("ReduceMax", rounds=False)
ReduceMin = Reduction("ReduceMin", rounds=False)
Argmax = Reduction("Argmax", rounds=False, gives="int32")
Argmin = Reduction("Argmin", rounds=False, gives="int32")
MatMul = MatrixProduct("MatMul")
BatchMatMul = MatrixProduct("BatchMatMul")
Conv2D = Convolution("Conv2D")

StandardNormal = Noise("StandardNormal")

_WRITE = (Signature("target", Access.WRITE), Signature("value"))
Assign = Write("Assign", _WRITE)
InplaceAssign = Write(
    "InplaceAssign", (*_WRITE, Signature("through", dtype_group=None), keyword("fake_output", boolean, True))
)
