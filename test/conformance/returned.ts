import { beforeAll, describe, expect, test } from "vitest";
import { cat, dispose, kwargs, ones, PythonValue, scope, Tensor, tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { expectError } from "../support.js";
import type { Subject } from "./kind.js";

const text = (type, value) => new PythonValue(type, value);

/** What came from Python goes back as what it was. */
export function returned(w: Subject) {
  let lib;
  beforeAll(async () => {
    lib = await w.py.import("./ordinary.py");
    // A pool's worker takes its handle of a module at the first call, which the counts below must not include.
    await lib.evaluate("None");
  });
  const handles = async () => (await w.py.stats()).handles;

  async function expectRoundTrip(source, expected) {
    const before = await handles();
    const value = await lib.evaluate(source);
    expect(value).toStrictEqual(expected);
    expect(await handles()).toBeLessThanOrEqual(before);
    expect(await w.lib.show(value)).toBe(await lib.evaluate(`repr(${source})`));
  }

  test.each([
    ["[1.0, 2.0, -0.0, 4e9, 1e300]", [1, 2, -0, 4e9, 1e300]],
    ["[1, 1.0, (2.0,), {3.0}, {4.0: 5.0}]", [1, 1, [2], new Set([3]), new Map([[4, 5]])]],
    ["{'10': 0.5, '2': 1.0, 'a': 1}", { 2: 1, 10: 0.5, a: 1 }],
    ["collections.OrderedDict(b=1, a=2)", { b: 1, a: 2 }],
    ["collections.defaultdict(list, a=[1])", { a: [1] }],
    ["[frozenset([1]), bytearray(b'a')]", [new Set([1]), Buffer.from("a")]],
    ["{How.SUM: [How.MEAN, 'mean']}", { sum: ["mean", "mean"] }],
    ["Span(1.0)", [1, 9]],
    [
      "Config('a', 1.0, [Layer(2)])",
      { name: "a!", rate: 1, layers: [{ size: 2, how: "mean" }], output: null, total: 2 },
    ],
    ["Layer(None, 'anything')", { size: null, how: "anything" }],
    ["Scaled(2.0, 3)", { size: 6 }],
    ["[Money(5)]", [{ cents: 5 }]],
    ["datetime(2024, 1, 2, 3, 4, 5, 678901, timezone(timedelta(hours=2)))", new Date("2024-01-02T01:04:05.678Z")],
    ["datetime(1, 1, 1, tzinfo=timezone(timedelta(hours=2)))", new Date("0000-12-31T22:00:00Z")],
    ["datetime(2024, 1, 2, 3, 4)", text("datetime", "2024-01-02T03:04:00")],
    ["date(2024, 2, 29)", text("date", "2024-02-29")],
    ["time(1, 2, tzinfo=UTC)", text("time", "01:02:00+00:00")],
    ["timedelta(hours=-25, microseconds=-1)", text("timedelta", "-P1DT1H0.000001S")],
    ["timedelta.max", text("timedelta", "P999999999DT23H59M59.999999S")],
    ["Decimal('1.10')", text("Decimal", "1.10")],
    ["UUID(int=1)", text("UUID", "00000000-0000-0000-0000-000000000001")],
    ["Path('a/\\udc80')", text("Path", "a/\udc80")],
    ["PureWindowsPath('C:/a')", text("PureWindowsPath", "C:\\a")],
  ])("%s is data, holds nothing in Python, and goes back as it was", expectRoundTrip);

  test.runIf(w.hasNumpy).each([
    [
      "np.array([['a', 'é😀'], ['', 'b']])",
      [
        ["a", "é😀"],
        ["", "b"],
      ],
    ],
    ["np.array(['cat', None], object)", ["cat", null]],
    ["np.array([b'a'], 'S3')", [Buffer.from("a")]],
    ["np.empty((0, 3), '>U2')", []],
    ["[np.array('a'), np.str_('b')]", ["a", "b"]],
    ["{'f': np.float32(1), 'd': np.float64(2), 'i': np.uint8(3), 'b': np.True_}", { f: 1, d: 2, i: 3, b: true }],
    ["np.datetime64('2024-01-02T03', 'h')", text("datetime64", "2024-01-02T03")],
  ])("%s is data, and goes back as NumPy's", expectRoundTrip);

  test.runIf(w.hasNumpy)("an array of text grows for a longer text, and refuses what is none", async () => {
    const labels = await lib.evaluate("np.array(['a', 'b'])");
    labels[1] = "longer";
    expect(await w.lib.show(labels)).toBe("array(['a', 'longer'], dtype='<U6')");
    labels[0] = 1;
    await expectRejection(w.lib.show(labels), "ERR_VALUE", /args\[0\].*array of text/);
  });

  test("a container goes back with its changes, its attributes, and its floats where they have moved", async () => {
    const node = await lib.node("S");
    node.reverse();
    node.push(2);
    expect(await lib.evaluate("[type(x).__name__, x.label, repr(x)]", node)).toEqual(["Node", "S", "[1.0, 'cats', 2]"]);

    const span = await lib.Span(1, 2);
    span.end = 2.5;
    expect(await w.lib.show(span)).toBe("Span(start=1.0, end=2.5)");

    const both = await lib.Attributes(kwargs({ a: 1 }));
    both.a = 2;
    expect(await lib.evaluate("x.a", both)).toBe(2);
  });

  test("a class or an attribute that no name leads to stays in the worker for its value", async () => {
    expect(await w.lib.show(await lib.local())).toBe("Local(a=1.0)");
    expect(await lib.evaluate("x['new']", await lib.evaluate("collections.defaultdict(lambda: 7)"))).toBe(7);
    const source = "datetime(2024, 1, 1, tzinfo=timezone(timedelta(0), 'mine'))";
    expect(await lib.evaluate("x.tzname()", await lib.evaluate(source))).toBe("mine");
  });

  test("a changed record is validated, and what was left alone is not processed twice", async () => {
    const config = await lib.evaluate("Config('a', layers=[Layer(2)])");
    config.layers.push({ size: 3, how: "sum" });
    config.rate = 1;
    expect(await lib.evaluate("[x.name, repr(x.rate), x.total, x.layers[1].how is How.SUM]", config)).toEqual([
      "a!",
      "1.0",
      5,
      true,
    ]);
    config.layers[0].size = "two";
    await expectRejection(w.lib.show(config), "ERR_VALUE", "args[0].layers[0].size: expected int, but got 'two'");

    const scaled = await lib.Scaled(2, 3);
    scaled.size = 7;
    expect(await w.lib.show(scaled)).toBe("Scaled(size=7.0)");
  });

  test("a record is data throughout, so it survives JSON and a copy", async () => {
    const job = await lib.evaluate("Job(Color.BLUE, {1: 2.0}, {'a'})");
    job.best = 0.5;
    const json = '{"color":2,"weights":{"1":2},"tags":["a"],"best":0.5}';
    expect([job.color, JSON.stringify(job)]).toEqual([2, json]);
    using take = await lib.taking("Job");
    for (const each of [job, JSON.parse(json), structuredClone(job)]) {
      expect(await take(each)).toBe("Job(color=<Color.BLUE: 2>, weights={1: 2.0}, tags={'a'}, best=0.5)");
    }
    job.best = "high";
    await expectRejection(take(job), "ERR_VALUE", "args[0].best: expected float");
    const [outside, inside] = await lib.evaluate("[Color.RED, Box(Color.RED)]");
    expect([await outside.name, inside.item]).toEqual(["RED", 1]);
    dispose(outside);
    expect(JSON.stringify(await lib.evaluate("[{(1, 2): 3}, {1: 2, '1': 3}]"))).toBe('[[[[1,2],3]],[[1,2],["1",3]]]');
  });

  test("py.value gives any collection as an array", async () => {
    const source = "[range(2), collections.deque('a'), {'k': 1}.keys()]";
    expect(await lib.evaluate(source, kwargs({}, { result: "value" }))).toStrictEqual([[0, 1], ["a"], ["k"]]);
    await expectRejection(lib.evaluate("range(10**9)", kwargs({}, { result: "value" })), "ERR_TOO_LARGE");
  });

  test("a record with methods is a handle, which py.value converts", async () => {
    using circle = await lib.Circle(2);
    expect(await circle.area()).toBe(12);
    const value = await w.py.value(circle);
    expect(value).toStrictEqual({ radius: 2 });
    expect(await lib.evaluate("x.area()", value)).toBe(12);
    const source = "collections.UserDict(a=[Circle(1.0), Color.BLUE])";
    expect(await lib.evaluate(source, kwargs({}, { result: "value" }))).toStrictEqual({ a: [{ radius: 1 }, 2] });
  });

  test("a new Date is a datetime in UTC, and so is a returned one that was set", async () => {
    expect(await lib.evaluate("x.isoformat()", new Date(-1))).toBe("1969-12-31T23:59:59.999000+00:00");
    const date = await lib.evaluate("datetime(2024, 1, 1, 0, 0, 0, 1, timezone(timedelta(hours=1)))");
    date.setTime(0);
    expect(await lib.evaluate("x.isoformat()", date)).toBe("1970-01-01T00:00:00+00:00");
    await expectRejection(w.lib.echo([new Date(NaN)]), "ERR_VALUE", "args[0][0]: it is an invalid Date");
    await expectRejection(w.lib.echo([new Date(8e15)]), "ERR_VALUE", "args[0][0]: Python cannot make a datetime");
  });

  test("a value with a text prints as that, and refuses operators that would work on it", async () => {
    const { price, day } = await lib.evaluate("{'price': Decimal('9.50'), 'day': date(2024, 1, 2)}");
    expect([JSON.stringify({ price, day }), `${price}`, price < 10]).toEqual([
      '{"price":"9.50","day":"2024-01-02"}',
      "9.50",
      true,
    ]);
    expectError(() => price + 1, "ERR_UNSUPPORTED", "Number(value)");
    expectError(() => day - 1, "ERR_UNSUPPORTED", "py.eval");
    await expectRejection(w.lib.echo(text("UUID", "no")), "ERR_VALUE", "cannot make a UUID");
  });

  test("what contains itself is a handle, and so is the end of what is nested too deep", async () => {
    const result = await lib.evaluate("{'tree': family(), 'graph': complete_graph(40), 'count': 1}");
    expect([String(result.tree), String(result.graph[39]), result.count]).toEqual([
      "[Python Tree]",
      "[Python list]",
      1,
    ]);
    expect(await lib.evaluate("x.children[0].parent is x", result.tree)).toBe(true);
    await expectRejection(w.py.value(result.tree), "ERR_VALUE", "contains itself");

    const chain = await lib.chain(500);
    const length = "next(n for n in range(999) if not x[0].children or x.__setitem__(0, x[0].children[0]))";
    expect(await lib.evaluate(length, [chain])).toBe(500);
    dispose([result, chain]);
  });

  test("a registered class takes in its subclasses, and goes back with its changes", async () => {
    const money = await lib.Euros(5);
    money.cents++;
    expect(await w.lib.show(money)).toBe("Money(6)");
  });

  describe.runIf(w.hasNumpy)("with other libraries", { tags: "slow" }, () => {
    let libraries;
    beforeAll(async () => {
      libraries = await w.py.import("./libraries.py");
    });

    test("a pydantic model keeps its private and unset fields, and is validated only when changed", async () => {
      const plan = await libraries.plan({ userName: "No", stages: [{ epochs: 1 }] });
      expect(JSON.parse(JSON.stringify(plan))).toMatchObject({ user_name: "Dr No", output: "out" });
      const described = ["Plan", { user_name: "Dr No", stages: [{ epochs: 1 }] }, 1];
      expect(await libraries.describe_plan(plan)).toEqual(described);
      plan.stages.push({ epochs: 2 });
      const changed = { user_name: "Dr No", stages: [{ epochs: 1 }, { epochs: 2 }] };
      expect(await libraries.describe_plan(plan)).toEqual(["Plan", changed, 1]);
      plan.stages[1].epochs = 0;
      await expectRejection(libraries.plan(plan), "ERR_VALUE", "args[0].stages[1].epochs: Input should be greater");
      using greeter = await libraries.Greeter(kwargs({ name: "you" }));
      expect([await greeter.greet(), await w.py.value(greeter)]).toEqual(["Hello, you", { name: "you" }]);
    });

    test("pydantic takes a field's name, a Uint8Array for bytes, and undefined for a default", async () => {
      const plan = await libraries.plan({ user_name: "No", data: Uint8Array.of(255), output: undefined });
      expect([plan.data, String(plan.output)]).toEqual([Buffer.of(255), "out"]);
      await expectRejection(libraries.plan({}), "ERR_VALUE", "args[0].userName: Field required");
    });

    test("attrs' converters and validators run", async () => {
      const limits = await libraries.limits({ low: "1", high: 2 });
      expect(limits).toStrictEqual({ low: 1, _high: 2 });
      expect(await w.lib.show(limits)).toBe("Limits(low=1, _high=2.0)");
      await expectRejection(libraries.limits({ low: 3 }), "ERR_VALUE", "Limits raised ValueError: high is below low");
    });

    test("a struct has its renamed fields, its tag and its constraints", async () => {
      const event = await libraries.event({ type: "Event", eventId: 1 });
      expect(event).toStrictEqual({ event_id: 1, tags: [] });
      expect(await w.lib.show(event)).toBe("Event(event_id=1, tags=[], note=UNSET)");
      await expectRejection(libraries.event({ event_id: -1 }), "ERR_VALUE", "args[0].event_id: Expected `int` >= 0");
      await expectRejection(libraries.event({ eventId: 1, tags: ["a", "b"] }), "ERR_VALUE", "args[0].tags: Expected");
      await expectRejection(libraries.event({ eventId: 1, type: "Other" }), "ERR_VALUE", "no field 'type'");
    });

    test("an array subclass is a handle only when it has more than its numbers", async () => {
      using distance = await libraries.measured("km");
      expect(await distance.unit).toBe("km");
      await expectRejection(w.py.value(distance), "ERR_VALUE", "would mislead");
      using bare = await libraries.measured(null);
      using matrix = await lib.evaluate("np.matrix([[1.0]])");
      expect([bare.toArray(), matrix.toArray()]).toEqual([[1, 1], [[1]]]);
    });

    test("pandas' times keep their zone and their nanoseconds, and hold nothing in Python", async () => {
      const pd = "__import__('pandas')";
      const stamp = `${pd}.Timestamp('2024-07-01 00:00:00.001000007', tz='Europe/Paris')`;
      await expectRoundTrip(`[${stamp}, ${pd}.Timedelta(minutes=90)]`, [
        new Date("2024-06-30T22:00:00.001Z"),
        text("timedelta", "PT1H30M"),
      ]);
    });

    test("backward() reaches every layer through tensors that Node passed on, and dispose frees the graph", async () => {
      const nn = await w.py.import("torch.nn");
      using first = await nn.Linear(2, 3);
      using second = await nn.Linear(3, 1);
      using x = tensor([[1, 2]]);
      const before = await handles();
      const hidden = await first(x, kwargs({}, { arrays: "torch" }));
      expect([hidden instanceof Tensor, hidden.data.length]).toEqual([true, 3]);
      const output = await second(hidden);
      await output.backward();
      using gradient = await first.bias.grad;
      using weight = await w.py.value(second.weight);
      expect([...gradient.data]).toEqual([...weight.data]);
      expect(await w.py.call("numpy:argmax", [hidden])).toBe(hidden.data.indexOf(Math.max(...hidden.data)));
      dispose([hidden, output]);
      expect(await handles()).toBeLessThanOrEqual(before);
    });

    test("backward() fails where JavaScript has cut the graph, unless that was on purpose", async () => {
      const nn = await w.py.import("torch.nn");
      await scope(async () => {
        const [first, relu, second] = [await nn.Linear(2, 2), await nn.ReLU(true), await nn.Linear(2, 1)];
        const hidden = await first(tensor([[1, 2]]), kwargs({}, { arrays: "torch" }));
        const cuts = [
          hidden.reshape([2]),
          ones([2]).add(hidden).t().t(),
          cat([hidden]),
          await hidden.matmulAsync(ones([2, 2])),
        ];
        for (const cut of cuts) {
          await expectRejection((await second(await relu(cut))).backward(), "ERR_PYTHON", "pass x.detach()");
        }
        await expectRejection(cuts[0].backward(), "ERR_UNSUPPORTED", "in no autograd graph");
        expect(await w.py.call("numpy:size", [cuts[0]])).toBe(2);
        await (await second(hidden.detach(), kwargs({}, { arrays: "torch" }))).backward();
        expect([await first.bias.grad, (await second.bias.grad).size]).toEqual([null, 1]);
      });
    });

    test("a tensor from PyTorch goes back to PyTorch as its own, and to other functions as NumPy's", async () => {
      const torch = await w.py.import("torch");
      await scope(async () => {
        const x = await torch.zeros(2);
        expect((await torch.softmax(x, 0)).toArray()).toEqual([0.5, 0.5]);
        expect((await (await torch.nn.Sigmoid())(x)).toArray()).toEqual([0.5, 0.5]);
        expect([await w.py.eval`${x}.numel()`, (await torch.from_numpy(x)).size]).toEqual([2, 2]);
        expect(await lib.evaluate("type(x).__name__", x)).toBe("ndarray");
      });
    });

    test("py.value gives pandas' index and its arrays as arrays", async () => {
      const source =
        "[(f := __import__('pandas').DataFrame({'a': ['x', None]}, dtype='string')).columns, f.a.unique()]";
      expect(await lib.evaluate(source, kwargs({}, { result: "value" }))).toStrictEqual([["a"], ["x", null]]);
    });

    test("a tensor in a graph has the writes of both sides", async () => {
      using leaf = await lib.evaluate("__import__('torch').zeros(2, requires_grad=True)");
      await lib.evaluate("x.data.add_(1) is None", leaf);
      expect(await lib.evaluate("x.tolist()", leaf)).toEqual([1, 1]);
      leaf.data.set([5, 6]);
      expect(await lib.evaluate("[x.requires_grad, *x.tolist()]", leaf)).toEqual([true, 5, 6]);
      await lib.evaluate("x.detach().mul_(2) is None", leaf);
      expect([...leaf.data]).toEqual(w.sharesMemory ? [10, 12] : [5, 6]);
      expect(await lib.evaluate("x.tolist()", leaf)).toEqual([10, 12]);
    });

    test("a PackedSequence goes into an LSTM, and a state dict into a module", async () => {
      const nn = await w.py.import("torch.nn");
      using lstm = await nn.LSTM(2, 3);
      using x = tensor([[1, 2]]);
      const packed = await nn.utils.rnn.pack_sequence([x]);
      const result = await lstm(packed);
      expect(result[0].data.shape).toEqual([1, 3]);
      const state = await lstm.state_dict();
      expect(await w.lib.show(await lstm.load_state_dict(state))).toBe("<All keys matched successfully>");
      expect(await lib.evaluate("list(x._metadata)", state)).toEqual([""]);
      dispose([packed, result, state]);
    });
  });
}
