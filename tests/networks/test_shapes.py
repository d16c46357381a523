"""Bad shapes, the size of graphs, and the types of products."""

from random import Random

import pytest

import expanders
from expanders import Declined, InvalidRequest

from ..support import names, request
from .support import SMALL, assert_verifies, each_target, graph_for, run

ATTENTION = "ScaledDotProductAttention"
IMAGE = "f32[1,2,4,4]"


@pytest.mark.parametrize(
    ("text", "path", "words"),
    [
        ("RotaryPositionEmbedding f32[2,5] f32[5] f32[5]", "input_desc[0].shape", "must be even, got 5"),
        ("RotaryPositionEmbedding f32[2,6] f32[3] f32[3]", "input_desc[1].shape", "cos must broadcast"),
        ("RotaryPositionEmbedding f32[2,6] f32[6] f32[6] mode=2", "attr[0].mode", "0 (halves) or 1"),
        (f"{ATTENTION} f32[1,4,2,8] f32[1,3,2,8] f32[1,3,2,8]", "input_desc[0].shape", "multiple of the 3"),
        (f"{ATTENTION} f32[1,2,2,8] f32[1,4,2,8] f32[1,4,2,8]", "input_desc[0].shape", "multiple of the 4"),
        (
            f"{ATTENTION} f32[4,2,8] f32[4,2,8] f32[4,2,8]",
            "input_desc[0].shape",
            "[batch, heads, length, size]",
        ),
        (f"{ATTENTION} f32[1,1,2,8] f32[1,1,3,4] f32[1,1,3,4]", "input_desc[1].shape", "[1, 1, 3, 8]"),
        (f"{ATTENTION} f32[1,1,2,8] f32[1,1,3,8] f32[1,1,2,8]", "input_desc[2].shape", "[1, 1, 3, 8]"),
        (f"{ATTENTION} {IMAGE} {IMAGE} {IMAGE} bool[4,3]", "input_desc[3].shape", "mask must broadcast"),
        (f"{ATTENTION} {IMAGE} {IMAGE} {IMAGE} i32[4,4]", "input_desc[3].data_type", "float or bool"),
        ("MaskedFill f32[2,3] bool[2] f32[1]", "input_desc[1].shape", "broadcast"),
        ("MaskedFill i32[2] bool[2] f32[1]", "input_desc[2].data_type", "int32"),
        ("Swiglu f32[2,5]", "input_desc[0].shape", "5"),
        ("Swiglu f32[2,4] dim=2", "attr[0].dim", "dim must be in [-2, 1]"),
        ("GLU f32[3,4] axis=0", "input_desc[0].shape", "3"),
        ("GeluExt f32[2] approximate=fast", "attr[0].approximate", "tanh"),
        ("PReLU f32[2,3] f32[2]", "input_desc[1].shape", "weight must have shape [3]"),
        ("CeLU f32[2] alpha=0", "attr[0].alpha", "other than 0"),
        ("GroupNorm f32[2,6,3] num_groups=4", "input_desc[0].shape", "multiple of num_groups (4), got 6"),
        ("GroupNorm f32[2,6,3] num_groups=0", "attr[0].num_groups", "at least 1"),
        ("GroupNorm f32[2,6,3] f32[3] num_groups=3", "input_desc[1].shape", "weight must have shape [6]"),
        ("AddRmsNorm f32[2,4] f32[2,4] f32[3]", "input_desc[2].shape", "gamma must have shape [4]"),
        ("CrossEntropyLoss f32[4,5] i32[5]", "input_desc[1].shape", "target must have shape [4]"),
        ("CrossEntropyLoss f32[4,5] f32[4,5]", "input_desc[1].data_type", "integer"),
        ("CrossEntropyLoss f32[4,5] i32[4] f32[4]", "input_desc[2].shape", "weight must have shape [5]"),
        ("CrossEntropyLoss f32[5] i32[1]", "input_desc[0].shape", "[batch, classes, ...]"),
        ("MSELossExt f32[2,3] f32[2]", "input_desc[1].shape", "broadcast"),
        ("Dense f32[2,3] f32[3,4]", "input_desc[1].shape", "weight must have shape [3, 3]"),
        ("Dense f32[2,3] f32[4,3] f32[3]", "input_desc[2].shape", "bias must have shape [4]"),
        ("Embedding i32[2] f32[4]", "input_desc[1].shape", "[rows, size]"),
        (f"MaxPool2D {IMAGE} kernel_size=5,2", "attr[0].kernel_size", "must fit the padded input [4, 4]"),
        (f"AvgPool2D {IMAGE} kernel_size=2,7 padding=1", "attr[0].kernel_size", "padded input [6, 6]"),
        (f"MaxPool2D {IMAGE} kernel_size=2 padding=2", "attr[1].padding", "less than kernel_size"),
        (f"MaxPool2D {IMAGE} kernel_size=1,1,2,2", "attr[0].kernel_size", "[height, width]"),
        ("AvgPool2D f32[4,4] kernel_size=2", "input_desc[0].shape", "[batch, channels, height, width]"),
        (f"Conv2D {IMAGE} f32[2,2,5,1]", "input_desc[1].shape", "must fit the padded input"),
        (f"Conv2D {IMAGE} f32[2,1,3,3] groups=2 dilation=1,1,2,2", "input_desc[1].shape", "must fit"),
        (f"Conv2D {IMAGE} f32[2,3,1,1]", "input_desc[1].shape", "[2, 2, 1, 1]"),
        (f"Conv2D {IMAGE} f32[3,1,1,1] groups=2", "input_desc[1].shape", "multiple of groups (2), got 3"),
        (f"Conv2D {IMAGE} f32[3,1,1,1] groups=3", "input_desc[0].shape", "multiple of groups (3), got 2"),
        (f"Conv2D {IMAGE} f32[2,1,1,1] groups=2 group=4", "attr[1].group", "groups"),
        ("MatMul f32[2,3] f32[4,2]", "input_desc[1].shape", "must multiply"),
        ("MatMul f32[2,3] f32[3,2] dst_type=int32", "attr[0].dst_type", "float"),
        ("Concat f32[2,3] f32[2,3] f32[2,4]", "input_desc[2].shape", "[2, 4]"),
        ("Concat f32[2] i32[2]", "input_desc[1].data_type", "int32"),
        ("Split f32[7] output_num=2", "input_desc[0].shape", "7"),
        ("Split f32[1000000] output_num=1000000", "attr[0].output_num", "past the limit"),
        ("OneHotExt i32[2] f32[2] f32[1] num_classes=3", "input_desc[1].shape", "on must have shape [1]"),
        ("OneHotExt i32[2] f32[1] f32[1] num_classes=3 axis=2", "attr[1].axis", "[-2, 1]"),
    ],
)
def test_a_bad_request_is_told_where_and_why(text, path, words):
    with pytest.raises(InvalidRequest) as raised:
        expanders.expand(request(text), target=SMALL)
    assert raised.value.path == f"$.expand_info.{path}"
    assert words in raised.value.reason


@each_target
@pytest.mark.parametrize(
    ("text", "most"),
    [
        (f"{ATTENTION} f16[1,32,32768,128] f16[1,8,32768,128] f16[1,8,32768,128] is_causal=true", 99),
        ("OneHotExt i32[4096] f32[1] f32[1] num_classes=32768", 50),
        ("CrossEntropyLoss f32[4096,50000] i32[4096]", 130),
        ("MaxPool2D f32[1,3,4096,4096] kernel_size=1023 stride=1", 130),
        ("AvgPool2D f32[1,3,4096,4096] kernel_size=4096", 5),
    ],
)
def test_a_graph_does_not_grow_with_its_data(text, most, target):
    assert len(names(graph_for(text, target))) <= most


def test_a_convolution_does_not_grow_with_its_groups_and_has_a_limit_on_its_taps():
    few, many = (graph_for(f"Conv2D f32[1,{n},9,9] f32[{n},1,3,3] groups={n}", SMALL) for n in (4, 1024))
    assert names(few) == names(many)
    for groups in (1, 2):
        with pytest.raises(Declined, match="limit"):
            graph_for(f"Conv2D f32[1,{groups},2000,2000] f32[2,1,1000,1000] groups={groups}", SMALL)


@pytest.mark.parametrize("half", ["f16", "bf16"])
@pytest.mark.parametrize(
    "text",
    [
        "MatMul H[2,3] H[3,4]",
        "BatchMatMul H[2,2,3] H[4,3] transpose_b=true",
        "Dense H[2,5,3] H[4,3] H[4]",
        f"{ATTENTION} H[1,4,3,8] H[1,2,5,8] H[1,2,5,8] is_causal=true",
        "Conv2D H[1,4,5,5] H[6,4,3,3] pad_list=1,1,1,1",
        "Conv2D H[1,4,5,5] H[6,2,3,3] pad_list=1,1,1,1 groups=2",
    ],
)
def test_a_product_takes_half_precision_as_it_is_and_accumulates_in_float32(text, half):
    graph = graph_for(text.replace("H[", f"{half}["), SMALL)
    products = [op for op in graph["op_desc"] if op["name"] == "BatchMatMul"]
    dtype = graph["input_desc"][0][0]["data_type"]
    assert {operand["data_type"] for op in products for (operand,) in op["input_desc"]} == {dtype}
    assert {op["output_desc"][0]["data_type"] for op in products} == {"float32"}


@pytest.mark.parametrize("inner", [1, 2])
@pytest.mark.parametrize(
    ("dtype", "dst_type", "value"), [("f16", "float32", 300), ("i8", "int32", 100), ("f32", "float16", 8)]
)
def test_a_product_has_its_requests_dst_type(dtype, dst_type, value, inner):
    graph = graph_for(f"MatMul {dtype}[1,{inner}] {dtype}[{inner},1] dst_type={dst_type}", SMALL)
    (product,) = run(graph, [value] * inner, [value] * inner)
    assert (product.dtype.name, product.item()) == (dst_type, inner * value**2)


@each_target
@pytest.mark.parametrize(
    "text",
    [
        f"{ATTENTION} f16[-1,4,5,8] f16[-1,2,5,8] f16[-1,2,5,8] is_causal=true",
        f"{ATTENTION} f16[-1,2,-1,8] f16[-1,2,-1,8] f16[-1,2,-1,8] bool[-1,1,1,-1]",
        "MaskedFill f32[-1,2] bool[2] f32[1]",
        "MaskedFill i32[-1,1] bool[1,-1] i32[]",
        "MaskedFill bool[2] bool[-1,1] bool[1]",
        "MaskedFill f32[-2] bool[-2] f32[1]",
        "CrossEntropyLoss f32[-1,5] i32[-1] f32[5] label_smoothing=0.1",
        "OneHotExt i32[-1] f32[] f32[] num_classes=3",
        "LogSumExp f32[-1,3] dim=1",
        "Dense f16[-1,-1,4] f16[3,4] f16[3]",
        "GroupNorm f32[-1,4,3] num_groups=2",
        "MaxPool2D f32[-1,4,6,2] kernel_size=2 padding=1",
    ],
)
def test_an_unknown_size_passes_through_where_the_op_does_not_need_it(text, target):
    assert_verifies(text, target)


@pytest.mark.parametrize(
    "text",
    [
        "MaxPool2D f32[1,4,6,2]@NHWC kernel_size=3 padding=1",
        "Conv2D f32[1,4,5,4]@NHWC f32[6,2,3,2]@NHWC groups=2",
        "Conv2D f32[1,4,5,4]@NHWC f32[6,1,1,4]@NHWC",
        "Concat f32[1,2,3,4]@NHWC f32[1,2,3,5]@NHWC axis=3",
    ],
)
def test_an_image_with_its_channels_last_says_so(text):
    assert graph_for(text, SMALL)["output_desc"][0]["format"] == "NHWC"


@pytest.mark.parametrize(("result", "product"), [("f16", "Conv2D"), ("f32", "MatMul")])
def test_akg_is_never_asked_for_a_float32_convolution_since_it_writes_float16(result, product):
    document = request("Conv2D f16[1,4,4,2]@NHWC f16[2,3,3,2]@NHWC", f"{result}[1,2,2,2]@NHWC")
    assert {"Conv2D", "MatMul", "Cast"} & set(names(graph_for(document))) == {product}
    assert_verifies(document, "akg")


def image(random, channels, sizes, channels_last):
    shape = [random.randint(1, 2), *sizes, channels] if channels_last else [2, channels, *sizes]
    return f"f32{shape}{'@NHWC' * channels_last}".replace(" ", "")


def listed(values):
    return ",".join(map(str, values))


@pytest.mark.parametrize("seed", range(40))
def test_random_windows_pool_as_defined(seed):
    random = Random(seed)
    kernel = [random.randint(1, 13), random.randint(1, 4)][:: random.choice((1, -1))]
    padding = [random.choice((0, random.randrange(taps))) for taps in kernel]
    sizes = [max(1, taps - 2 * pad) + random.randint(0, 9) for taps, pad in zip(kernel, padding)]
    stride = [random.randint(1, taps + 2) for taps in kernel]
    assert_verifies(
        f"{('MaxPool2D', 'AvgPool2D')[seed % 2]} {image(random, 2, sizes, random.random() < 0.5)} "
        f"kernel_size={listed(kernel)} stride={listed(stride)} padding={listed(padding)} "
        f"ceil_mode={random.random() < 0.5} count_include_pad={random.random() < 0.5}"
    )


@pytest.mark.parametrize("seed", range(20))
def test_random_convolutions_are_as_defined(seed):
    random = Random(seed)
    groups, inputs, outputs, *kernel = (random.randint(1, 3) for _ in range(5))
    stride, dilation = ([1, 1, random.randint(1, 3), random.randint(1, 2)] for _ in range(2))
    sizes = [(taps - 1) * gap + random.randint(1, 4) for taps, gap in zip(kernel, dilation[2:])]
    last = random.random() < 0.5
    weight = [groups * outputs, *kernel, inputs] if last else [groups * outputs, inputs, *kernel]
    pad_list = random.choices((0, 1, 2), k=4)
    assert_verifies(
        f"Conv2D {image(random, groups * inputs, sizes, last)} f32[{listed(weight)}] groups={groups} "
        f"stride={listed(stride)} dilation={listed(dilation)} pad_list={listed(pad_list)}"
    )
