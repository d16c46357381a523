"""Inputs of the kinds that users of other compilers have reported. The sweep has more infinite inputs."""

import math

import numpy as np
import pytest

import expanders
from expanders.expansion import targets
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options

from .support import DATA, assert_close, graph_of, jsonl, numbers, numpy_dtype, outputs_of, request

INF, NAN = math.inf, math.nan
HARD_CASES = jsonl(DATA / "hard-cases.jsonl")


@pytest.fixture(params=["akg", str(DATA / "small-target.json")], ids=["akg", "small"])
def run(request):
    """The outputs of a request's graph, or of its gradient's, on one target."""
    target = targets.resolve(request.param)

    def outputs(document, *inputs, backward=False):
        document = requested(document) if isinstance(document, str) else document
        graph = expansion_of(document, Options(backward=backward, target=target)).graph.dump()
        shapes = [group[0]["shape"] for group in graph["input_desc"]]
        arrays = [
            np.reshape(each, shape) if np.ndim(each) == 1 else each for each, shape in zip(inputs, shapes)
        ]
        return expanders.run(graph, arrays).outputs

    return outputs


requested = request


@pytest.mark.parametrize("case", HARD_CASES, ids=[case["id"] for case in HARD_CASES])
def test_a_reported_case(run, case):
    inputs = [numbers(values, "float64") for values in case["inputs"]]
    for got, want in zip(run(case["request"], *inputs, backward=case["grad"]), case["outputs"]):
        if want is not None:
            assert_close(got, numbers(want, "float64"), got.dtype.name)


@pytest.mark.parametrize(
    ("text", "inputs", "want"),
    [
        ("Softmax f32[3]", [[1, INF, -INF]], [0, 1, 0]),
        ("Softmax f16[2]", [[NAN, INF]], [NAN, NAN]),
        ("Softmax f32[2]", [[-INF, -INF]], [NAN, NAN]),
        ("LogSoftmax f32[3]", [[1, INF, -INF]], [-INF, 0, -INF]),
        ("SoftmaxCrossEntropyWithLogits f32[2,2] f32[2,2]", [[INF, 1, -INF, 1], [1, 0, 1, 0]], [0, INF]),
        ("SoftmaxCrossEntropyWithLogits f32[1,2] f32[1,2]", [[NAN, 1], [0, 0]], [NAN]),
        (
            "SigmoidCrossEntropyWithLogits f32[4] f32[4]",
            [[INF, INF, -INF, NAN], [1, 0, 0, 0]],
            [0, INF, 0, NAN],
        ),
        ("BCEWithLogitsLoss f32[2] f32[2] f32[2] reduction=sum", [[INF, 0], [0, 0], [0, 1]], [math.log(2)]),
        ("BCEWithLogitsLoss f32[1] f32[1] f32[1] f32[1]", [[-INF], [1], [1], [0]], [0]),
        ("ClipByNorm f32[2] f32[1]", [[0, 0], [0]], [0, 0]),
        ("ClipByNorm f32[2] f32[1]", [[3, NAN], [INF]], [NAN, NAN]),
        ("DropoutGrad f32[3] f32[3] keep_prob=0.5", [[INF, INF, NAN], [0, 1, 0]], [0, INF, NAN]),
        ("GkDropout f16[2] f16[2] keep_prob=0.5", [[-INF, NAN], [0.9, 0.9]], [0, NAN]),
        ("CDiv c64[2] c64[2]", [[1 + 2j, 1], [complex(INF, -INF), complex(1, NAN)]], [0, complex(NAN, NAN)]),
    ],
)
def test_an_infinite_input_gives_the_limit_and_nan_stays(run, text, inputs, want):
    got = run(text, *inputs)[0]
    assert_close(got, want, got.dtype.name)


@pytest.mark.parametrize(
    ("text", "inputs", "want"),
    [
        ("Softmax f32[3]", [[0, 0, -INF], [1, 0, 5]], [[0.25, -0.25, 0]]),
        ("LogSoftmax f32[3]", [[0, 0, -INF], [1, 0, 0]], [[0.5, -0.5, 0]]),
        ("LogSoftmax f32[2]", [[INF, 0], [1, 2]], [[-2, 2]]),
        (
            "SoftmaxCrossEntropyWithLogits f32[1,3] f32[1,3]",
            [[1, -INF, 1], [1, 0, 0], [1], [0, 0, 0]],
            [[-0.5, 0, 0.5], [math.log(2), INF, math.log(2)]],
        ),
        ("ClipByNorm f32[2] f32[1]", [[3, 4], [INF], [1, 2]], [[1, 2], [0]]),
        ("ClipByNorm f32[2] f32[1]", [[0, 0], [1], [1, 2]], [[1, 2], [0]]),
    ],
)
def test_a_gradient_has_its_limit_too(run, text, inputs, want):
    for got, each in zip(run(text, *inputs, backward=True), want):
        assert_close(got, each, "float32")


ROWS = [100.2, -0.1, 7e-5, 33333.3, 0]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(3,), (768,), (7, 11)])
def test_a_constant_row_normalises_to_exactly_beta(run, dtype, shape):
    values = np.array(ROWS).astype(numpy_dtype(dtype))
    x = np.multiply.outer(values, np.ones(shape, values.dtype))
    beta = np.random.default_rng(0).standard_normal(shape).astype(values.dtype)
    row = ",".join(map(str, shape))
    text = f"LayerNorm {dtype}[5,{row}] {dtype}[{row}] {dtype}[{row}] epsilon=1e-12"
    y, mean, variance = run(text, x, beta + 2, beta)
    assert (y == beta).all() and (mean.ravel() == values).all() and not variance.any()


def test_a_constant_row_is_exact_with_an_unknown_batch_and_in_blocks():
    ones, beta = np.ones(48), np.arange(48)
    y = outputs_of("LayerNorm f32[-1,48] f32[48] f32[48] epsilon=1e-12", np.outer(ROWS, ones), ones, beta)[0]
    assert (y == beta).all()
    blocks = np.broadcast_to(np.linspace(100.2, 777.7, 32).reshape(2, 16, 1), (3, 2, 16, 16))
    y = outputs_of("LayerNorm f32[3,2,16,16]@FRACTAL_NZ f32[48] f32[48] epsilon=1e-12", blocks, ones, beta)[0]
    assert (y == beta.reshape(3, 1, 1, 16)).all()


@pytest.mark.parametrize("layout", ["f32[3,5,7,1]", "f32[3,7,1,5]@NHWC"])
def test_a_constant_channel_normalises_to_exactly_its_bias(run, layout):
    values, bias = np.float32(ROWS), np.float32([1, 2, 0, -3, 0.1])
    spread = (5,) if "NHWC" in layout else (5, 1, 1)
    x = np.broadcast_to(values.reshape(spread), (3, 7, 1, 5) if "NHWC" in layout else (3, 5, 7, 1))
    text = f"BatchNorm {layout} f32[5] f32[5] f32[5] f32[5] is_training=true epsilon=1e-12"
    y, _, _, mean, _ = run(text, x, bias + 5, bias, bias, bias + 5)
    assert (y == bias.reshape(spread)).all() and (mean == values).all()
    mean, invstd = run(f"BatchNormStats {layout} eps=0.25", x)
    assert (mean == values).all() and (invstd == 2).all()


def test_replicas_that_agree_pool_to_exactly_their_mean(run):
    values = np.float32(ROWS)
    text = "BatchNormGatherStatsWithCounts f32[2,5] f32[3,5] f32[3,5] f32[5] f32[5] f32[3] eps=0.25"
    mean, invstd = run(text, np.zeros(10), np.tile(values, 3), np.full(15, 2), values, values, [3, 7, 11])
    assert (mean == values).all() and (invstd == 2).all()


@pytest.mark.parametrize("counts", [[0, 7, 6], [7, 6, 0], [0, 13, 0]])
def test_a_replica_without_elements_adds_no_variance(run, counts):
    values, is_used = np.float32([10000.1, 33333.3, 1234567.1]), np.array(counts)[:, None] > 0
    text = "BatchNormGatherStatsWithCounts f32[2,3] f32[3,3] f32[3,3] f32[3] f32[3] f32[3] eps=0.0009765625"
    mean, invstd = run(text, np.zeros(6), values * is_used, np.full(3, 32) * is_used, values, values, counts)
    assert (mean == values).all() and (invstd == 32).all()


@pytest.mark.parametrize("change", [{0: 1e4}, {-1: -1e4}, dict.fromkeys(range(768), 1e5)])
def test_an_outlier_or_an_offset_costs_no_digits(run, change):
    x = np.random.default_rng(0).standard_normal(768).astype(np.float32)
    x[list(change)] += list(change.values())
    y, mean, _ = run("LayerNorm f32[1,768] f32[768] f32[768] epsilon=0", x, np.ones(768), np.zeros(768))
    x = x.astype(np.float64)
    assert_close(y, (x - x.mean()) / x.std(), "float32", 1e-6)
    assert_close(mean, x.mean(), "float32", 1e-6)


@pytest.mark.parametrize(
    ("text", "inputs", "want"),
    [
        ("SumExt u8[3]", [[200] * 3], 600),
        ("SumExt i32[2]", [[2**31 - 1] * 2], 2**32 - 2),
        ("SquareSumV1 i8[2]", [[100, -100]], 20000),
        ("BiasAddGrad i16[2,1]", [[30000] * 2], 60000),
        ("EqualCount i8[300] i8[300]", [[1] * 300] * 2, 300),
    ],
)
def test_an_integer_sum_is_int64_unless_the_request_says_otherwise(run, text, inputs, want):
    (got,) = run(text, *inputs)
    assert (got.dtype, got.item()) == (np.int64, want)
    (got,) = run(requested(text, "i16[1]"), *inputs)
    assert (got.dtype, got.item()) == (np.int16, np.int64(want).astype(np.int16))


def result_dtypes(text, **options):
    return [each["data_type"] for each in graph_of(text, **options)["output_desc"]]


def test_the_other_types_of_a_sum():
    assert result_dtypes("SumExt u8[3]", results="u8[1]") == ["uint8"]
    assert (
        result_dtypes("SumExt bool[3] dtype=int32") == result_dtypes("EqualCount i32[3] i32[3]") == ["int32"]
    )
    assert result_dtypes("SumExt u64[3]") == ["uint64"]
    for text, results in (("SumExt i8[3]", "u8[1]"), ("EqualCount f16[3] f16[3]", "i32[1]")):
        with pytest.raises(expanders.InvalidRequest, match="must be of"):
            graph_of(text, results=results)


def test_statistics_and_parameter_gradients_have_the_parameters_dtype():
    forward = "LayerNorm f16[2,4] f32[4] f32[4]"
    backward = "LayerNormGrad f16[2,4] f16[2,4] f32[2,1] f32[2,1] f32[4]"
    assert result_dtypes(forward) == result_dtypes(backward) == ["float16", "float32", "float32"]
    assert result_dtypes(forward, results="f16[2,4] f16[2,1] f16[2,1]") == ["float16"] * 3


@pytest.mark.parametrize("keep_dims", ["true", "false"])
@pytest.mark.parametrize(("op", "sign"), [("ArgMaxWithValue", 1), ("ArgMinWithValue", -1)])
def test_the_gradient_goes_to_the_index_that_is_returned(run, op, sign, keep_dims):
    x = sign * np.array([[1, INF], [5, INF], [5, INF]])
    (dx,) = run(f"{op} f32[3,2] axis=0 keep_dims={keep_dims}", x, [2, 3], backward=True)
    assert dx.tolist() == [[0, 3], [2, 0], [0, 0]]


def test_rms_norm_and_its_gradients_cover_the_axes_of_gamma(run):
    random = np.random.default_rng(0)
    x, dy, gamma = (
        random.standard_normal((2, 12)),
        random.standard_normal((2, 12)),
        random.standard_normal(12),
    )
    rstd = np.mean(x**2, 1, keepdims=True) ** -0.5
    dx = rstd * dy * gamma - x * rstd**3 * np.mean(dy * gamma * x, 1, keepdims=True)
    want = [x * rstd * gamma, rstd, *[dx, (dy * x * rstd).sum(0)] * 2]
    x, dy, forward = x.ravel(), dy.ravel(), "RmsNorm f32[2,3,4] f32[3,4] epsilon=0"
    got = [
        *run(forward, x, gamma),
        *run("RmsNormGrad f32[2,3,4] f32[2,3,4] f32[2,1,1] f32[3,4]", dy, x, rstd.ravel(), gamma),
        *run(forward, x, gamma, dy, [0, 0], backward=True),
    ]
    for each, wanted in zip(got, want):
        assert_close(each, wanted, "float32")
    with pytest.raises(expanders.InvalidRequest, match=r"gamma must have shape \[3, 4\], got \[2, 4\]"):
        graph_of("RmsNorm f32[2,3,4] f32[2,4]")


CHANNELWISE = [
    "BiasAdd f32[2,3,4,5] f32[5]",
    "BiasAddGrad f32[2,3,4,5]",
    "BatchNorm f32[2,3,4,5]" + " f32[5]" * 4,
    "BatchNormGrad" + " f32[2,3,4,5]" * 2 + " f32[5]" * 4,
    "BatchNormStats f32[2,3,4,5]",
    "BatchNormElemt f32[2,3,4,5]" + " f32[5]" * 4,
    "BatchNormElemtGrad" + " f32[2,3,4,5]" * 2 + " f32[5]" * 6,
    "BatchNormGatherStatsWithCounts f32[2,3,4,5] f32[2,5] f32[2,5] f32[5] f32[5] f32[2]",
]


@pytest.mark.parametrize("attr", ["format", "data_format"])
@pytest.mark.parametrize("text", CHANNELWISE, ids=lambda text: text.split()[0])
def test_a_format_is_read_or_refused(text, attr):
    assert graph_of(f"{text} {attr}=1") == graph_of(f"{text} {attr}=NHWC")
    with pytest.raises(expanders.InvalidRequest, match="nonsense"):
        graph_of(f"{text} {attr}=nonsense")


def test_gelu_reads_or_refuses_approximate():
    assert outputs_of("GeLU f64[1] approximate=none", [1])[0] == pytest.approx(0.8413447460685429, 1e-12)
    assert graph_of("GeLU f32[1] approximate=tanh") == graph_of("GeLU f32[1]")
    with pytest.raises(expanders.InvalidRequest, match="approximate must be"):
        graph_of("GeLUGrad f32[1] f32[1] f32[1] approximate=sigmoid")


@pytest.mark.parametrize(("flat", "epsilon"), [(False, 1e-11), (True, 1e-12)])
def test_layer_norm_grad_has_the_default_epsilon_of_its_caller(flat, epsilon):
    text = "LayerNormGrad f32[1,2] f32[1,2] f32[1,1] f32[1,1] f32[2]"
    dx = outputs_of(text, [[0, 0]], [[1, -1]], [[0]], [[0]], [1, 1], flat=flat)[0]
    assert_close(dx, [epsilon**-0.5, -(epsilon**-0.5)], "float32")


def test_lamb_keeps_its_digits_for_a_beta_near_1(run):
    beta = float(np.float32(0.99999))
    inputs = [[0], [1], [1], [0], [beta], [0], [beta], [0], [0], [2], [0], [0]]
    update = run("LambApplyOptimizerAssign" + " f32[1]" * 12, *inputs)[0]
    assert_close(update, math.sqrt(beta / (1 - beta**2)), "float32", 5e-7)
