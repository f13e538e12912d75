"""Small random models, a few for each operator family. A recipe gives the inputs, the nodes and the opset."""

from rewriter.tracker.registry import words

RECIPES = {}
HUGE = 2**63 - 1
BINARY = ["Add", "Sub", "Mul", "Div", "Min", "Max"]


def recipe(function):
    RECIPES[function.__name__] = function
    return function


def ints(name, values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()\n"


def scalar(name, value, dtype="int64"):
    return f"{name} = Constant<value = {dtype} {{{value}}}>()\n"


def ones(name, *shape):
    return ints(f"{name}_shape", shape) + f"{name} = ConstantOfShape<value = float[1] {{1}}>({name}_shape)\n"


def length(name, x, axis, offset=0, sign=1):
    """A vector that holds `sign * x.shape[axis] + offset`."""
    return (
        f"{name}_0 = Shape<start = {axis}, end = {axis + 1}>({x})\n"
        + ints(f"{name}_sign", [sign])
        + ints(f"{name}_offset", [offset])
        + f"{name}_1 = Mul({name}_0, {name}_sign) {name} = Add({name}_1, {name}_offset)\n"
    )


def any_length(r, name):
    """Of inputs x[a, b] and z[c]."""
    if r.random() < 0.4:
        return ints(name, [r.choice([-3, -1, -1, 0, 0, 1, 2, 3])])
    return length(
        name, *r.choice([("x", 0), ("x", 1), ("z", 0)]), r.choice([0, 0, 0, -1, 1]), r.choice([1] * 5 + [-1])
    )


def vector(r, name, count):
    parts = [f"{name}{index}" for index in range(count)]
    return "".join(any_length(r, part) for part in parts) + f"{name} = Concat<axis = 0>({', '.join(parts)})\n"


PAIR = "float[a, b] x, float[c] z"


def window(r, kernel):
    attributes = f"kernel_shape = [{kernel}], strides = [{r.randint(1, 3)}]"
    if r.random() < 0.3:
        return f'{attributes}, auto_pad = "{r.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}"'
    pads = [r.randrange(kernel), r.randrange(kernel)]
    return f"{attributes}, pads = {pads}, dilations = [{r.choice([1, 1, 2])}]"


@recipe
def convolutions(r):
    op, sizes = r.choice(["Conv", "Conv", "ConvTranspose"]), [r.randint(1, 4), r.randint(1, 3)]
    first, second = (window(r, size) for size in sizes)
    body = f"h = {op}<{first}>(x, v) y = Conv<{second}>(h, w)"
    return "float[a, 2, b] x", ones("v", 2, 2, sizes[0]) + ones("w", 1, 2, sizes[1]) + body, 21


@recipe
def pools(r):
    op = r.choice(["MaxPool", "AveragePool", "LpPool"])
    body = f"y = {op}<{window(r, r.randint(1, 4))}, ceil_mode = {r.randrange(2)}>(x)"
    return "float[a, 2, b] x", body, r.choice([19, 22])


@recipe
def slices(r):
    bounds = [
        any_length(r, name) if r.random() < 0.7 else ints(name, [r.choice([HUGE, -HUGE, 2**31 - 1, -9, 9])])
        for name in "se"
    ]
    fixed = ints("axes", [r.choice([0, 1, -1])]) + ints("steps", [r.choice([1, 1, 2, 3, -1, -2, HUGE])])
    if r.random() < 0.2:
        fixed = ints("axes", [0]) + any_length(r, "steps")
    return PAIR, "".join(bounds) + fixed + "y = Slice(x, s, e, axes, steps)", 21


@recipe
def reshapes(r):
    body = f"{vector(r, 't', r.randint(1, 3))} y = Reshape<allowzero = 1>(x, t)"
    # Without allowzero a computed 0 is taken literally where the counts are equal, so one entry is -1.
    other = (
        f"{vector(r, 't', r.randint(1, 2))} {ints('m', [-1])} u = Concat<axis = 0>(t, m) y = Reshape(x, u)"
    )
    return PAIR, r.choice([body, other]), 21


@recipe
def computed_shapes(r):
    body = r.choice(
        [
            f"{vector(r, 't', r.randint(1, 3))} y = Expand(x, t)",
            f"{vector(r, 't', 2)} y = Tile(x, t)",
            f"{vector(r, 't', 4)} y = Pad(x, t)",
            f"{vector(r, 't', 2)} y = ConstantOfShape(t)",
            f"{vector(r, 't', 2)} y, w = Split<axis = 1>(x, t)",
            f"{vector(r, 't', 1)} y, w = TopK(x, t)",
            f"{vector(r, 't', 1)} y = Gather<axis = 1>(x, t)",
            f'{vector(r, "t", 2)} y = Resize(x, "", "", t)',
            f"{vector(r, 't', 2)} y = CenterCropPad(x, t)",
        ]
    )
    return PAIR, body, 21


@recipe
def ranges(r):
    operands = "".join(any_length(r, f"{name}1") + f"{name} = Squeeze({name}1)\n" for name in "std")
    return PAIR, operands + "y = Range(s, t, d) w = Add(y, t) v = Less(y, t)", 21


@recipe
def arithmetic_on_dims(r):
    body, names = vector(r, "p", 2) + vector(r, "q", 2), ["p", "q"]
    for index in range(4):
        a, b, name = r.choice(names), r.choice(names), f"v{index}"
        compare = r.choice(["Less", "Equal", "GreaterOrEqual", "Greater", "LessOrEqual"])
        body += r.choice(
            [
                f"{name} = {r.choice([*BINARY, 'Mod', 'Mod<fmod = 1>'])}({a}, {b})",
                f"{name} = {r.choice(['Abs', 'Neg', 'Sign'])}({a})",
                f"{name} = Reduce{r.choice(['Sum', 'Prod', 'Max', 'Min'])}({a})",
                f"c{index} = {compare}({a}, {b}) {name} = Where(c{index}, {a}, {b})",
                f"c{index} = Cast<to = {r.choice([1, 2, 3, 6, 9])}>({a}) {name} = Cast<to = 7>(c{index})",
            ]
        )
        body += "\n"
        names.append(name)
    return PAIR, body + "y = Identity(v3)", 21


@recipe
def dims_through_floats(r):
    number = scalar("k", r.choice([0.5, 2, 3, 0.3, 1.5, -2, 0.25]), "float")
    body = f"""f = Cast<to = 1>(s) g = {r.choice(["Mul", "Div", "Add", "Sub"])}(f, k)
        h = {r.choice(["Floor", "Ceil", "Identity"])}(g) y = Cast<to = 7>(h)"""
    return PAIR, ints("most", [100]) + "all = Shape(x) s = Min(all, most)" + number + body, 21


@recipe
def bounds(r):
    numbers = ["0", "1", "-1", "0.1", "2", "-3.4028235e38", "3.4028235e38", "inf", "-inf", "1e-30", "nan"]
    body = "".join(scalar(name, r.choice(numbers), "float") for name in "kl")
    body += "m = Less(x, z) v0 = Where(m, k, l)\n"
    names = ["x", "k", "l", "v0", "v0"]
    unary = words("Abs Neg Relu Sigmoid Tanh Exp Sqrt Erf Sin Cos Floor Ceil Round Sign Softplus HardSigmoid")
    along_axes = ["Softmax", "ReduceSum", "ReduceMax", "ReduceMean", "ReduceL2"]
    for index in range(1, 6):
        a, b, name = names[-1], r.choice(names), f"v{index}"
        compare = r.choice(["Less", "Equal", "GreaterOrEqual", "Greater", "LessOrEqual"])
        body += r.choice(
            [
                f"{name} = {r.choice(unary)}({r.choice([a, b])})",
                f"{name} = {r.choice([*unary, *along_axes])}({a})",
                f"{name} = {r.choice([*BINARY, 'Pow'])}({a}, {b})",
                f"{name} = Clip({a}, {r.choice(['k', 'k, l', ', l'])})",
                f"c{index} = {compare}({a}, {b}) {name} = Cast<to = 1>(c{index})",
                f"c{index} = Cast<to = {r.choice([3, 6, 9, 11])}>({a}) {name} = Cast<to = 1>(c{index})",
            ]
        )
        body += "\n"
        names.append(name)
    return "float[a, 9] x, float[9] z", body + "y = IsNaN(v5)", 21


@recipe
def integer_bounds(r):
    dtype, code = r.choice([("int32", 6), ("int64", 7), ("uint8", 2)])
    numbers = [0, 1, 3, 200, 255] if dtype == "uint8" else [0, 1, -1, 3, -7, 2**31 - 1]
    body = "".join(scalar(name, r.choice(numbers), dtype) for name in "kl")
    body += f"m = Less(x, z) v0 = Where(m, k, l) n = Cast<to = {code}>(m)\n"
    for index in range(1, 4):
        op, other = r.choice([*BINARY, "Mod"]), r.choice(["k", "n", "v0"])
        body += f"v{index} = {op}(v{index - 1}, {other})\n"
    return "float[a, 9] x, float[9] z", body + "y = Abs(v3)", 21


@recipe
def reductions(r):
    op = "Reduce" + r.choice(words("L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"))
    axes, keep = r.choice([[], [0], [-1], [0, 2], [1, 1], None]), f"keepdims = {r.randrange(2)}"
    if r.random() < 0.3 and axes != []:
        return "float[a, b, c] x", f"y = {op}<{keep}{f', axes = {axes}' if axes else ''}>(x)", 11
    node = f"y = {op}<{keep}, noop_with_empty_axes = {r.randrange(2)}>"
    if r.random() < 0.2:
        return "float[a, b, c] x, int64[1] i", f"{node}(x, i)", 21
    return "float[a, b, c] x", f"{node}(x)" if axes is None else f"{ints('axes', axes)} {node}(x, axes)", 21


@recipe
def resizes(r):
    scale = r.choice([0.5, 2, 1.5, 0.3, 0.7, 3, 0.25])
    scales = f"s = Constant<value = float[2] {{1, {scale}}}>()"
    forms = [(f'{scales} y = Resize(x, "", s)', 19), (f"{scales} y = Resize(x, s)", 10)]
    forms += [(f"{scales} y = Upsample(x, s)", 9), (f"y = Upsample<scales = [1.0, {float(scale)}]>(x)", 7)]
    return PAIR, *r.choice(forms)


@recipe
def sequences(r):
    split = r.choice(["", ", k", ", t"])
    body = scalar("k", r.randint(1, 3)) + scalar("p", r.randint(-2, 2)) + vector(r, "t", 2)
    body += f"s = SplitToSequence<axis = {r.randrange(2)}, keepdims = {r.randrange(2)}>(x{split})\n"
    body += r.choice(["u = SequenceInsert(s, x, p)", "u = SequenceErase(s, p)", "u = Identity(s)"])
    body += r.choice([" y = SequenceAt(u, p)", " y = ConcatFromSequence<axis = 0, new_axis = 1>(u)"])
    return PAIR, body + " n = SequenceLength(u)", 21


FIXED = [
    (PAIR, "y = Add(x, z) w = Mul(y, z)"),
    (PAIR, "y = PRelu(x, z)"),
    (PAIR, "y = MatMul(x, z)"),
    (PAIR, "y = MatMul(z, x)"),
    ("float[a, b, c] x, float[d, c, 2] z", "y = MatMul(x, z)"),
    ("float[a, b] x, float[c, d] z", "y = Gemm<transB = 1>(x, z)"),
    ("float[a, b] x, float[c, d] z", 'y = Einsum<equation = "ij,jk">(x, z)'),
    ("float[a, b] x, float[c, d] z", 'y = Einsum<equation = "...j,...j->...">(x, z)'),
    ("float[a, b] x, float[a, c] z", "y = Concat<axis = 1>(x, z)"),
    (PAIR, "y, v, w = Split<axis = 1, num_outputs = 3>(x)"),
    (PAIR, "y, v = Split<axis = 1, num_outputs = 2>(x)"),
    (PAIR, "y = Squeeze(x) w = Flatten<axis = -1>(x)"),
    (PAIR + ", int64[1] i", "y = Squeeze(x, i)"),
    (PAIR + ", int64[1] i", "y = Unsqueeze(x, i)"),
    (PAIR + ", int64[1] i", "y = Slice(x, i, i)"),
    (PAIR, "y = NonZero(x) w = Transpose(y) v = GatherND(x, w)"),
    (PAIR, "y, i, j, n = Unique(x)"),
    (PAIR, "y, i, j, n = Unique<axis = 1>(x)"),
    (PAIR, "m = Cast<to = 9>(z) y = Compress(x, m) w = Compress<axis = 1>(x, m)"),
    (PAIR, "y = ArgMax<axis = 1, keepdims = 0>(x)"),
    (PAIR, "y, m, s = LayerNormalization(x, z)"),
    (PAIR, "y, s, p = DynamicQuantizeLinear(x)"),
    ("float[a, b] x, int64[c, d] i", "y = GatherElements(x, i)"),
    ("float[1, a, b, c] x", "y = DepthToSpace<blocksize = 2>(x)"),
    ("float[1, a, b, c] x", "y = SpaceToDepth<blocksize = 2>(x)"),
    ("float[a, 2, b] x", "y = GlobalAveragePool(x)"),
    ("float[a, b, 4] x, float[a, c, b] z", scalar("k", 2) + "y = NonMaxSuppression(x, z, k)"),
    (
        "float[m, n, 2] x",
        ones("w", 1, 12, 2) + ones("r", 1, 12, 3) + "y, h, c = LSTM<hidden_size = 3>(x, w, r)",
    ),
    ("float[a, b, 1] x", "y = DFT<onesided = 1>(x)"),
    ("float[a, b, 1] x", scalar("k", 2) + 'y = STFT(x, k, "", k)'),
    (PAIR, "s = SequenceConstruct(x, z) o = Optional(s) t = OptionalGetElement(o) y = SequenceLength(t)"),
    (PAIR, "y = com.microsoft.FastGelu(x) w = com.microsoft.QuickGelu(y)"),
    (PAIR, "y = SimplifiedLayerNormalization(x, z)"),
    (
        "float[a, b, 4] x, float[4] g",
        'y, "", "", s = com.microsoft.SkipSimplifiedLayerNormalization(x, x, g)',
    ),
    ("float[a, b, c] x", "y = com.microsoft.FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(x, x)"),
]


@recipe
def others(r):
    return *r.choice(FIXED), 21


@recipe
def branches(r):
    choices = ["Identity(x)", "Transpose(x)", "Concat<axis = 0>(x, x)", "Add(x, z)", "Squeeze(x, zero)"]
    choices += ["Compress<axis = 1>(x, mask)", "Unsqueeze(x, zero)", "MatMul(x, x)"]
    first, second = (f"{name} () => ({name}) {{ {name} = {r.choice(choices)} }}" for name in "te")
    body = (
        ints("zero", [0]) + any_length(r, "p") + any_length(r, "q") + "mask = Cast<to = 9>(z) c = Less(p, q)"
    )
    body += f" w = If<then_branch = {first}, else_branch = {second}>(c)"
    return PAIR, body + r.choice([" y = Neg(w)", " y = Transpose<perm = [1, 0]>(w)"]), 21


@recipe
def loops(r):
    step = r.choice(
        ["Neg(v)", "Transpose(v)", "Concat<axis = 0>(v, v)", "Add(v, z)", "Relu(v)", "Unsqueeze(v, zero)"]
    )
    keep = r.choice(["Identity(go)", "Less(i, two)"])
    scanned = r.choice(["float[?] s", "float[c] s", "s"])
    body = (
        f"""loop (int64 i, bool go, v) => (bool on, w, {scanned}) {{ on = {keep} w = {step} s = Abs(z) }}"""
    )
    start = ints("zero", [0]) + scalar("two", 2) + any_length(r, "n1") + "n = Squeeze(n1) start = Abs(x)"
    return PAIR, f'{start} y, all = Loop<body = {body}>(n, "", start)', 21


@recipe
def scans(r):
    body = "scan (sum, row) => (total, copy) { total = Add(sum, row) copy = Concat<axis = 0>(row, row) }"
    axes = f"scan_input_axes = [{r.randrange(2)}], scan_output_axes = [{r.choice([0, 1, -1])}]"
    return "float[m, n] x, float[c] z", f"w, y = Scan<num_scan_inputs = 1, {axes}, body = {body}>(z, x)", 21
