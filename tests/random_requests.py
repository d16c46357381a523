"""A valid request for any op, with random shapes, axes and dtypes.

An op needs no template here: without one, its requests are its fixtures, varied. A template also states
which requests the op must accept.
"""

from .support import request
from .varied_fixtures import varied_fixture

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGER_OPS = """ReLU ReluGrad Square SquaredDifference AddN FusedMulAdd Addcmul DivMod MaximumGrad
    MinimumGrad BiasAdd BiasAddGrad SumExt SquareSumV1 EqualCount ArgMaxWithValue ArgMinWithValue Tile
    ExpandDims Unsqueeze Squeeze Identity OnesLike ZerosLike ZerosLikeExt FillV2 Slice Gather
    RepeatInterleaveInt MatMul BatchMatMul AssignAdd Muls SigmoidCrossEntropyWithLogits"""

# x is a tensor, b one that broadcasts to it, s a scalar, c a vector per channel, r a row per replica,
# n a count per replica, p a parameter over trailing axes, m a statistic over trailing axes.
TEMPLATES = {
    "x": """GeLU FastGeLU ReLU Sigmoid SiLU Softplus SoftplusExt Softsign LeakyReLUExt EluExt HShrink
        HSigmoid HSwish Softmax LogSoftmax Square Muls Erf Erfc Tanh Sinh Cosh AsinhExt AcoshExt ReduceMean
        MeanExt SumExt SquareSumV1 FloatStatus ArgMaxWithValue ArgMinWithValue Tile ExpandDims Unsqueeze
        Squeeze Identity OnesLike ZerosLike ZerosLikeExt Slice RepeatInterleaveInt CAbs BiasAddGrad
        BatchNormStats""",
    "xx": """LogSoftmaxGrad SoftmaxBackward SoftmaxCrossEntropyWithLogits EqualCount GkDropout
        SquareSumAll""",
    "xb": """FastGeLUGrad ReluGrad SigmoidGrad SiLUGrad SoftplusGrad TanhGrad SigmoidCrossEntropyWithLogits
        AssignAdd SqrtGrad RsqrtGrad DropoutGrad""",
    "bb": "SquaredDifference AddExt SubExt DivMod LogicalXor CAdd CSub CMul CDiv CRealDiv",
    "b": "FillV2",
    "xxx": "GeLUGrad SigmoidCrossEntropyWithLogitsGrad AddN",
    "xxs": "SoftmaxGradExt",
    "xs": "ClipByNorm",
    "xsss": "ClipByNormNoDivSum",
    "xxb": "BinaryCrossEntropy",
    "xxbb": "BCEWithLogitsLoss",
    "bbb": "FusedMulAdd",
    "xbbs": "Addcmul",
    "xbx": "MaximumGrad",
    "bxx": "MinimumGrad",
    "xpp": "LayerNorm",
    "xxmmp": "LayerNormGrad",
    "xp": "RmsNorm",
    "xxmp": "RmsNormGrad",
    "xc": "BiasAdd",
    "xcccc": "BatchNorm BatchNormElemt",
    "xxcccc": "BatchNormGrad",
    "xxcccccn": "BatchNormElemtGrad",
    "xrrccn": "BatchNormGatherStatsWithCounts",
    "ssssssxxxx": "FusedAdam",
    "ssssssxxxxs": "FusedAdamWeightDecay",
    "xxxxsssssss": "AdamApplyOneWithDecay AdamApplyOneWithDecayAssign",
    "xxxssssssx": "Adam",
    "xxxsssssx": "AdamWeightDecay",
    "xxsxs": "ApplyMomentum",
    "xxxxssssssss": "LambApplyOptimizerAssign",
    "sssxx": "LambApplyWeightAssign",
    "": "Gather MatMul BatchMatMul Conv2D StandardNormal",
}
TEMPLATE = {op: template for template, ops in TEMPLATES.items() for op in ops.split()}


def tensor(dtype, shape, format=""):
    return f"{dtype}[{','.join(map(str, shape))}]{format}"


def listed(values):
    return f"[{','.join(map(str, values))}]"


def random_request(op, random):
    """`random` is a seeded random.Random."""
    if op not in TEMPLATE:
        return varied_fixture(op, random)
    template, pick = TEMPLATE[op], random.choice
    flat = random.random() < 0.5
    dtype = pick(FLOATS + (("i8", "i32", "i64", "u8") if op in INTEGER_OPS.split() else ()))
    has_channels = "c" in template or op in ("BiasAddGrad", "BatchNormStats")
    shape = [random.randint(1, 5) for _ in range(random.randint(2 if has_channels else 1, 4))]
    if not template:
        return request(
            f"{op} {special(op, dtype, shape, random)}", "f32[3,4]" * (op == "StandardNormal"), flat
        )
    rank, channels_last = len(shape), has_channels and random.random() < 0.5
    norm, params = (
        (rank - 1,) * 2 if op.startswith("Rms") else (random.randrange(rank), random.randrange(rank))
    )
    channels = shape[-1 if channels_last else 1 % rank]
    shapes = {
        "x": lambda: shape,
        "b": lambda: [pick((size, size, 1)) for size in shape[random.randint(0, rank - 1) :]],
        "s": lambda: [1] if flat else pick(([], [1])),
        "c": lambda: [channels],
        "r": lambda: [3, channels],
        "n": lambda: [3],
        "p": lambda: shape[params:],
        "m": lambda: shape[:norm] + [1] * (rank - norm),
    }
    dtypes = ["bool" if op == "LogicalXor" else dtype] * len(template)
    if op in ("CAbs", "CAdd", "CSub", "CMul", "CDiv", "CRealDiv"):
        dtypes = [pick(("c64", "c128")), pick(("c64", "c128", "f32", "f16"))][: len(template)]
        random.shuffle(dtypes)
    tensors = [
        tensor(each, shapes[role](), "@NHWC" * (channels_last and role == "x"))
        for each, role in zip(dtypes, template)
    ]
    attrs = attrs_for(op, shape, norm, params, random)
    return request(f"{op} {' '.join(tensors)} {attrs}", flat=flat, process=pick(("cuda", "cpu")))


def attrs_for(op, shape, norm, params, random):
    rank, pick = len(shape), random.choice

    def signed(axis):
        return axis - rank * random.randint(0, 1)

    axis = signed(random.randrange(rank))
    axes = listed(map(signed, random.sample(range(rank), random.randint(0, rank))))
    flag, number = pick(("true", "false")), pick((0.25, 0.3, 1, 2.5, -1.5))
    begin = [random.randrange(size) for size in shape]
    size = [pick((-1, random.randint(1, limit - start))) for start, limit in zip(begin, shape)]
    layer_axes = f"begin_norm_axis={signed(norm)} begin_params_axis={signed(params)}"
    units = [signed(at) for at in range(rank) if shape[at] == 1]
    table = {
        "Softmax LogSoftmax LogSoftmaxGrad SoftmaxGradExt ClipByNorm SquareSumV1": f"axis={axes}",
        "SoftmaxBackward": f"dim={axis}",
        "ReduceMean": f"axis={axes} keep_dims={flag}",
        "MeanExt": f"dim={axes} keepdim={flag} dtype={pick(('null', 'float32', 'float64'))}",
        "SumExt": f"dim={axes} keepdim={flag} dtype={pick(('null', 'float32', 'int64'))}",
        "ArgMaxWithValue ArgMinWithValue": f"axis={axis} keep_dims={flag}",
        "LayerNorm LayerNormGrad": f"{layer_axes} epsilon=1e-5",
        "BatchNorm BatchNormGrad": f"is_training={flag}",
        "Adam": f"use_nesterov={flag}",
        "ApplyMomentum": f"use_nesterov={flag} gradient_scale={number}",
        "SoftplusExt": f"beta={number} threshold={pick((3.1, 20))}",
        "LeakyReLUExt": f"negative_slope={number}",
        "EluExt AddExt SubExt": f"alpha={number}",
        "HShrink": f"lambd={abs(number)}",
        "Muls": f"other={pick((0.25, 3, 0))}",
        "GkDropout DropoutGrad": f"keep_prob={pick((0.5, 0.9, 1))}",
        "DivMod": f"rounding_mode={pick(('null', 'trunc', 'floor', 1, 2))}",
        "BinaryCrossEntropy BCEWithLogitsLoss": f"reduction={pick(('sum', 'mean', 'none', 0, 1, 2))}",
        "MaximumGrad MinimumGrad": f"{pick(('grad_x', 'grad_y'))}={flag}",
        "Tile": f"multiples={listed(random.choices((1, 2, 3), k=random.randint(1, 4)))}",
        "ExpandDims Unsqueeze": f"axis={pick((axis, listed((axis, 0))))}",
        "Squeeze": f"axis={listed(pick((units, [])))}",
        "ZerosLikeExt": f"dtype={pick(('null', 'bool', 'int32', 'float16', 'complex64'))}",
        "FillV2": f"shape={listed(shape)}",
        "Slice": f"begin={listed(begin)} size={listed(size)}",
        "RepeatInterleaveInt": f"repeats={random.randint(1, 3)} dim={pick(('null', axis))}",
    }
    return next((attrs for ops, attrs in table.items() if op in ops.split()), "")


def special(op, dtype, shape, random):
    size, pick = (lambda: random.randint(1, 4)), random.choice
    if op == "Gather":
        indices = tensor(pick(("i32", "i64")), [size() for _ in range(random.randint(0, 2))])
        return f"{tensor(dtype, shape)} {indices} axis={random.randrange(-len(shape), len(shape))}"
    if op == "Conv2D":
        channels, pads = size(), listed(random.choices((0, 1), k=4))
        x = tensor("f16", (size(), size() + 2, size() + 2, channels), "@NHWC")
        weight = tensor("f16", (size(), pick((1, 3)), pick((1, 2)), channels), "@NHWC")
        return f"{x} {weight} pad_list={pads} stride=1,1,{pick((1, 2))},{pick((1, 2))}"
    if op == "StandardNormal":
        return f"seed={size()}"
    batch, flips = shape[:2] * (op == "BatchMatMul"), [random.random() < 0.5 for _ in "ab"]
    a, b = [size(), 1][:: -1 if flips[0] else 1], [1, size()][:: -1 if flips[1] else 1]
    return (
        f"{tensor(dtype, batch + a)} {tensor(dtype, batch + b)} transpose_a={flips[0]} transpose_b={flips[1]}"
    )
