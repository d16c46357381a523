"""Networks for drive.py.  Each case builds a fresh network and returns its outputs."""

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.ops import operations as P
from mindspore.ops.operations import _grad_ops as G

CASES = {}
OPS = (
    "AddN,BatchNorm,BatchNormGrad,BiasAddGrad,ClipByNormNoDivSum,Conv2D,Dropout,DropoutGrad,EqualCount,Erfc,Gather,"
    "GeLUGrad,Identity,LayerNorm,LayerNormGrad,LogSoftmax,LogSoftmaxGrad,MatMul,BatchMatMul,MaximumGrad,MinimumGrad,"
    "OnesLike,ReduceMean,ReluGrad,SigmoidCrossEntropyWithLogits,SigmoidCrossEntropyWithLogitsGrad,SigmoidGrad,Slice,"
    "SoftmaxCrossEntropyWithLogits,SqrtGrad,SquaredDifference,SquareSumAll,TanhGrad,Softsign,Softmax,GeLU,Square,Tile,"
    "BiasAdd,ReLU,Sigmoid,ExpandDims,Squeeze"
)


def without(*names):
    return ",".join(o for o in OPS.split(",") if o not in names)


def case(name=None, ops=OPS, **opts):
    def register(fn):
        CASES[name or fn.__name__] = (fn, dict(opts, ops=ops))
        return fn

    return register


def R(*shape, t="float32", pos=False):
    a = np.asarray(np.random.randn(*shape))
    return ms.Tensor(np.asarray(np.abs(a) + 0.5 if pos else a).astype(t))


def call(op, *args, const=(), dyn=None):
    """One primitive in its own graph; `const` are trailing compile-time arguments."""

    class One(nn.Cell):
        def __init__(self):
            super().__init__()
            self.op, self.const = op, const

        def construct(self, *xs):
            return self.op(*(xs + self.const))

    net = One()
    if dyn:
        net.set_inputs(
            *[ms.Tensor(shape=s, dtype=a.dtype) if s != "static" else a for s, a in zip(dyn, args)]
        )
    return net(*args)


def train(net, loss, opt, x, y, steps=2):
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), opt(net.trainable_params()))
    step.set_train()
    return [step(x, y) for _ in range(steps)] + list(net.get_parameters())


def onehot(n, k):
    return ms.Tensor(np.eye(k, dtype="float32")[np.random.randint(0, k, n)])


def mlp(opt):
    net = nn.SequentialCell(
        nn.Dense(8, 16),
        nn.ReLU(),
        nn.Dense(16, 16),
        nn.Tanh(),
        nn.Dense(16, 16),
        nn.Sigmoid(),
        nn.Dense(16, 4),
    )
    return train(net, nn.SoftmaxCrossEntropyWithLogits(reduction="mean"), opt, R(6, 8), onehot(6, 4))


case("mlp_momentum")(lambda: mlp(lambda p: nn.Momentum(p, 0.1, 0.9)))
case("mlp_adam", ops=OPS + ",Adam")(lambda: mlp(lambda p: nn.Adam(p, 0.01, eps=1e-4)))
case("mlp_adamw", ops=OPS + ",AdamWeightDecay")(
    lambda: mlp(lambda p: nn.AdamWeightDecay(p, 0.01, eps=1e-4, weight_decay=0.1))
)


@case()
def transformer():
    class Block(nn.Cell):
        def __init__(self):
            super().__init__()
            self.q, self.k, self.v, self.up, self.down = [nn.Dense(16, 16) for _ in range(5)]
            self.n1, self.n2 = nn.LayerNorm((16,)), nn.LayerNorm((16,), epsilon=1e-5)
            self.qk, self.av = P.BatchMatMul(transpose_b=True), P.BatchMatMul()
            self.soft, self.act, self.out = nn.Softmax(), nn.GELU(), nn.LogSoftmax()

        def construct(self, x):
            h = self.n1(x)
            x = x + self.av(self.soft(self.qk(self.q(h), self.k(h)) * 0.25), self.v(h))
            return self.out(x + self.down(self.act(self.up(self.n2(x)))))

    return train(Block(), nn.MSELoss(), lambda p: nn.SGD(p, 0.1), R(2, 5, 16), R(2, 5, 16))


def conv():
    net = nn.SequentialCell(
        nn.Conv2d(3, 4, 3, has_bias=True),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        nn.Flatten(),
        nn.Dense(64, 4),
    )
    return train(
        net,
        nn.SoftmaxCrossEntropyWithLogits(reduction="mean"),
        lambda p: nn.Momentum(p, 0.1, 0.9),
        R(2, 3, 8, 8),
        onehot(2, 4),
    )


case("convnet_bn")(conv)
case("convnet_bn_kept", ops=without("BatchNorm", "BatchNormGrad"))(conv)


def elementwise(t):
    def r(*s, **k):
        return R(*s, t=t, **k)

    return [
        call(G.GeLUGrad(), r(3, 8), r(3, 8), r(3, 8)),
        call(G.TanhGrad(), r(3, 8), r(3, 8)),
        call(G.SigmoidGrad(), r(3, 8), r(3, 8)),
        call(G.ReluGrad(), r(3, 8), r(3, 8)),
        call(G.SqrtGrad(), r(3, 8, pos=True), r(3, 8)),
        call(P.Erfc(), r(3, 8)),
        call(P.Softsign(), r(3, 8)),
        call(P.SquaredDifference(), r(3, 8), r(8)),
        call(P.OnesLike(), r(3, 8)),
    ]


def addn(*xs):
    class Sum(nn.Cell):
        def construct(self, *ys):
            return P.AddN()(ys)

    return Sum()(*xs)


def bn(training, t="float32"):
    class Norm(nn.Cell):
        def __init__(self):
            super().__init__()
            self.op = P.BatchNorm(is_training=training, epsilon=1e-5, momentum=0.1)
            self.s, self.b, self.m, self.v = [ms.Parameter(R(3, pos=True), name=n) for n in "sbmv"]

        def construct(self, x):
            return self.op(x, self.s, self.b, self.m, self.v)[0]

    net = Norm()
    return [net(R(2, 3, 4, 4, t=t)), net.m, net.v]


def layernorm(shape, axis, paxis, t="float32"):
    return call(
        P.LayerNorm(axis, paxis, 1e-5), R(*shape, t=t), R(*shape[paxis:], t=t), R(*shape[paxis:], t=t)
    )


def layernorm_grad(shape, axis):
    x, over = R(*shape), tuple(range(axis % len(shape), len(shape)))
    variance, mean = (ms.Tensor(f(x.asnumpy(), over, keepdims=True)) for f in (np.var, np.mean))
    return call(G.LayerNormGrad(axis, axis), x, R(*shape), variance, mean, R(*shape[axis:]))


def C(*s):
    return ms.Tensor((np.random.randn(*s) + 1j * np.random.randn(*s)).astype("complex64"))


def ints(*s, t="int32"):
    return ms.Tensor(np.random.randint(0, 3, s).astype(t))


def with_const():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.a, self.b = ms.Tensor(2.5, ms.float32), R(8)

        def construct(self, x):
            return (
                P.SquaredDifference()(x, self.a),
                P.SquaredDifference()(x, self.b),
                P.SquaredDifference()(x, x),
            )

    return Net()(R(3, 8))


def ties(op):
    return call(op, ints(3, 8, t="float32"), ints(3, 8, t="float32"), R(3, 8))


for _name, _fn, *_o in [
    ("elementwise_f32", lambda: elementwise("float32")),
    ("elementwise_f16", lambda: elementwise("float16")),
    ("tanh_grad_f64", lambda: call(G.TanhGrad(), R(3, 8, t="float64"), R(3, 8, t="float64"))),
    ("oneslike_i32", lambda: call(P.OnesLike(), ints(3, 8))),
    ("oneslike_i64", lambda: call(P.OnesLike(), ints(3, 8, t="int64"))),
    ("addn", lambda: [addn(R(3, 8), R(3, 8), R(3, 8)), addn(ints(4), ints(4))]),
    ("scalar", lambda: [call(G.TanhGrad(), R(), R()), call(P.SquaredDifference(), R(3, 8), R())]),
    ("const_inputs", with_const),
    (
        "layernorm",
        lambda: [layernorm((2, 5, 16), -1, -1), layernorm((2, 5, 16), 1, 1), layernorm((2, 5, 16), 1, 2)],
    ),
    ("layernorm_f16", lambda: layernorm((4, 16), 1, 1, "float16")),
    ("layernorm_grad", lambda: [layernorm_grad((2, 5, 16), -1), layernorm_grad((2, 5, 16), 1)]),
    (
        "logsoftmax",
        lambda: [
            call(P.LogSoftmax(-1), R(3, 8)),
            call(P.LogSoftmax(1), R(2, 3, 8)),
            call(G.LogSoftmaxGrad(-1), R(3, 8), R(3, 8)),
            call(G.LogSoftmaxGrad(0), R(3, 8), R(3, 8)),
        ],
        {"tol": 1e-2},
    ),  # AKG is off by ~5e-4 here
    (
        "minmax_grad",
        lambda: [
            call(op(), R(*a), R(*b), R(2, 3, 8))
            for op in (G.MaximumGrad, G.MinimumGrad)
            for a, b in [((2, 3, 8), (2, 3, 8)), ((2, 3, 8), (3, 1)), ((), (2, 3, 8))]
        ],
    ),
    ("maximum_grad_ties", lambda: ties(G.MaximumGrad())),
    ("minimum_grad_ties", lambda: ties(G.MinimumGrad())),
    (
        "reduce_mean",
        lambda: [
            call(P.ReduceMean(k), R(2, 3, 8), const=(a,))
            for k, a in [(False, ()), (True, -1), (False, (0, 2))]
        ],
    ),
    ("bias_add_grad", lambda: [call(G.BiasAddGrad(), R(*s)) for s in [(3, 8), (2, 3, 8), (2, 3, 4, 5)]]),
    (
        "sigmoid_xent",
        lambda: [
            call(P.SigmoidCrossEntropyWithLogits(), R(3, 8), R(3, 8)),
            call(G.SigmoidCrossEntropyWithLogitsGrad(), R(3, 8), R(3, 8), R(3, 8)),
        ],
    ),
    ("softmax_xent", lambda: call(P.SoftmaxCrossEntropyWithLogits(), R(6, 4), onehot(6, 4))),
    ("equal_count", lambda: call(P.EqualCount(), ints(8), ints(8))),
    ("square_sum_all", lambda: call(P.SquareSumAll(), R(3, 8), R(3, 8))),
    ("identity", lambda: call(P.Identity(), R(3, 8))),
    ("slice", lambda: call(P.Slice(), R(4, 8), const=((1, 2), (2, 3)))),
    ("gather", lambda: call(P.Gather(), R(4, 8), ints(5), const=(0,))),
    ("dropout", lambda: call(P.Dropout(0.8), R(3, 8)), {"random": True}),
    (
        "dropout_grad",
        lambda: call(G.DropoutGrad(0.8), R(3, 8), ms.Tensor((np.random.rand(3, 8) < 0.8).astype("float32"))),
    ),
    ("bn_infer", lambda: bn(False)),
    ("bn_train", lambda: bn(True)),
    (
        "bn_grad",
        lambda: call(
            G.BatchNormGrad(True, 1e-5), R(2, 3, 4, 4), R(2, 3, 4, 4), R(3), R(3), R(3, pos=True), R(3)
        ),
    ),
    (
        "complex",
        lambda: [call(op(), C(3, 4), C(3, 4)) for op in (P.Add, P.Sub, P.Mul, P.Div, P.RealDiv)],
        {"ops": "Add,Sub,Mul,Div,RealDiv,Abs"},
    ),
    (
        "dynamic_shape",
        lambda: [
            call(G.TanhGrad(), R(3, 8), R(3, 8), dyn=[[None, 8]] * 2),
            call(P.LogSoftmax(), R(3, 8), dyn=[[None, 8]]),
        ],
    ),
    (
        "pynative",
        lambda: [
            call(G.TanhGrad(), R(3, 8), R(3, 8)),
            call(P.Softsign(), R(3, 8, t="float16")),
            call(P.EqualCount(), R(8), R(8)),
        ],
        {"pynative": True},
    ),
    ("tanh_grad", lambda: call(G.TanhGrad(), R(3, 8), R(3, 8))),
    ("tanh_grad_f16", lambda: call(G.TanhGrad(), R(3, 8, t="float16"), R(3, 8, t="float16"))),
    ("gelu_grad", lambda: call(G.GeLUGrad(), R(3, 8), R(3, 8), R(3, 8))),
    ("relu_grad", lambda: call(G.ReluGrad(), R(3, 8), R(3, 8))),
    ("logsoftmax_one", lambda: call(P.LogSoftmax(-1), R(3, 8))),
    (
        "cpp_expanded",
        lambda: [
            call(P.Softmax(), R(3, 8)),
            call(P.GeLU(), R(3, 8)),
            call(P.Square(), R(3, 8)),
            call(P.BiasAdd(), R(3, 8), R(8)),
            call(P.Tile(), R(1, 8), const=((3, 1),)),
            call(P.ReLU(), R(3, 8)),
            call(P.Sigmoid(), R(3, 8)),
        ],
    ),
]:
    case(_name, **(_o[0] if _o else {}))(_fn)


# MS_DEV_PYEXPANDER=1 makes C++ skip its own expanders and ask Python (only for names in the op list).
PY = {"MS_DEV_PYEXPANDER": "1"}
ASK_ALL = dict(PY, EXPANDER_OPS=OPS.replace(",", " ") + " AssignAdd Adam AdamWeightDecay")


def assign_add():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = ms.Parameter(R(3, 8), name="w")

        def construct(self, x):
            P.AssignAdd()(self.w, x)
            return self.w * 2

    net = Net()
    return [net(R(3, 8)), net.w]


case("py_softsign_equalcount", env=PY)(
    lambda: [call(P.Softsign(), R(3, 8)), call(P.EqualCount(), ints(8), ints(8))]
)
case("py_ask_all", env=ASK_ALL)(
    lambda: (
        [
            *CASES["cpp_expanded"][0](),
            call(P.Softmax((0,)), R(3, 8)),
            call(P.Softmax(), R(2, 3, 8, t="float16")),
            call(P.GeLU(), R(3, 8, t="float16")),
            call(P.Square(), R()),
            call(P.BiasAdd(), R(2, 3, 4, 5), R(3)),
            call(P.Squeeze(1), R(3, 1, 8)),
            call(P.ExpandDims(), R(3, 8), const=(1,)),
        ]
    )
)
case("py_assign_add", ops="AssignAdd", env=ASK_ALL)(assign_add)
case("py_adam", ops="Adam,AdamWeightDecay", env=ASK_ALL)(
    lambda: [
        (lambda w: (o([w], 0.01, eps=1e-4)((R(3, 8),)), w)[1])(ms.Parameter(R(3, 8), name="w"))
        for o in (nn.Adam, nn.AdamWeightDecay)
    ]
)
case("complex_abs", ops="Abs")(lambda: call(P.Abs(), C(3, 4)))
case("sqdiff_f16")(lambda: call(P.SquaredDifference(), R(3, 8, t="float16"), R(3, 8, t="float16")))


def unknown_rank():
    class Net(nn.Cell):
        def construct(self, x, shape):
            y = P.Reshape()(x, shape)
            return P.EqualCount()(y, y)

    net, x = Net(), R(8)
    net.set_inputs(x, ms.Tensor(shape=[None], dtype=ms.int64))
    return net(x, ms.Tensor(np.array([8], "int64")))


case("fallback_static", env=PY)(lambda: call(P.EqualCount(), ints(8, t="float32"), ints(8, t="float32")))
case("fallback_dynamic", env=PY)(
    lambda: call(P.EqualCount(), ints(8, t="float32"), ints(8, t="float32"), dyn=[[None]] * 2)
)
case("fallback_unknown_rank", env=PY)(unknown_rank)

# These fail with the ORIGINAL expander too; drive.py skips them unless they are named or --all is given.
KNOWN_BAD = {
    "tanh_grad_f64",
    "convnet_bn",
    "bn_train",
    "bn_grad",
    "gather",
    "dropout",
    "maximum_grad_ties",
    "minimum_grad_ties",
}
