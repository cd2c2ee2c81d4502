// Makes JavaScript values from a seed, each with the Python expression that it should arrive as.
import { inspect } from "node:util";
import { float, PythonValue, tuple } from "../../src/index.js";

/** `returned` is what comes back from Python, where the manual says that it is not `value`. */
interface Sample {
  value: unknown;
  source: string;
  returned?: unknown;
}

const NUMBERS = [
  0,
  -0,
  1,
  -1,
  0.1,
  2 ** 31,
  -(2 ** 31) - 1,
  2 ** 32,
  2 ** 53 - 1,
  2 ** 53,
  1e300,
  5e-324,
  Infinity,
  NaN,
];
const BIGINTS = [0n, -7n, 2n ** 53n - 1n, 2n ** 53n, 2n ** 63n, -(2n ** 63n), -(2n ** 63n) - 1n, 2n ** 64n, 10n ** 40n];
const TEXTS = ["", "0", "1", "10", "01", "__proto__", "constructor", "then", "length", "toJSON"];
const CHARACTERS = [...Array.from("ab 09\\\0\n'\"é東🙂\ufeff\uffff"), "\udc80", "\ud800"];
const MILLISECONDS = [0, -1, Date.parse("0001-01-01T00:00:00Z"), Date.parse("9999-12-31T23:59:59.999Z")];
const PYTHON_VALUES = [
  ["date", "0001-01-01", "date.min"],
  ["time", "23:59:59.999999", "time.max"],
  ["datetime", "2024-02-29T01:02:03.000004", "datetime(2024, 2, 29, 1, 2, 3, 4)"],
  ["timedelta", "-P1DT0.5S", "-timedelta(1, 0.5)"],
  ["Decimal", "-1.10", "Decimal('-1.10')"],
  ["UUID", "00000000-0000-0000-0000-00000000000f", "UUID(int=15)"],
  ["Path", "a/\udc80", "Path('a', '\\udc80')"],
  ["PureWindowsPath", "C:\\a", "PureWindowsPath('C:/a')"],
] as const;

const returnedOf = (sample: Sample) => ("returned" in sample ? sample.returned : sample.value);
const sources = (samples: Sample[]) => samples.map(({ source }) => `${source},`).join("");
const floatSource = (value: number) => `float("${Object.is(value, -0) ? "-0" : value}")`;

export function randomSample(seed: number): Sample {
  // This is Park and Miller's generator. The multiplier spreads neighbouring seeds apart.
  let state = (Math.imul(seed + 1, 0x9e3779b1) >>> 2) + 1;
  const random = () => (state = (state * 48271) % 0x7fffffff) / 0x7fffffff;
  const below = (limit: number) => Math.floor(random() * limit);
  const pick = <T>(choices: readonly T[]) => choices[below(choices.length)];
  const several = <T>(make: () => T) => Array.from({ length: below(5) }, make);

  function number(): Sample {
    const value = pick([pick(NUMBERS), below(1000) - 500, (random() - 0.5) * 2 ** below(70)]);
    return { value, source: Number.isSafeInteger(value) && !Object.is(value, -0) ? `${value}` : floatSource(value) };
  }

  function text(): Sample {
    const value = pick([pick(TEXTS), several(() => pick(CHARACTERS)).join("")]);
    return { value, source: JSON.stringify(value) };
  }

  const keyMakers: (() => Sample)[] = [
    text,
    () => ({ value: null, source: "None" }),
    () => ((value) => ({ value, source: `${value}` }))(below(1000) + 2),
    () =>
      ((value) => ({ value, source: `bytes(${JSON.stringify([...value])})` }))(Buffer.from(several(() => below(256)))),
    () => {
      const value = pick([pick(MILLISECONDS), Math.round((random() - 0.2) * 1e14)]);
      return { value: new Date(value), source: `datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=${value})` };
    },
    () => (([type, usual, source]) => ({ value: new PythonValue(type, usual), source }))(pick(PYTHON_VALUES)),
  ];
  const leafMakers: (() => Sample)[] = [
    ...keyMakers,
    number,
    number,
    () =>
      pick([
        { value: true, source: "True" },
        { value: false, source: "False" },
      ]),
    () => ({ value: undefined, source: "None", returned: null }),
    () => ((value) => ({ value: float(value), source: floatSource(value), returned: value }))(pick(NUMBERS)),
    () => {
      const value = pick(BIGINTS);
      return { value, source: `${value}`, returned: Number.isSafeInteger(Number(value)) ? Number(value) : value };
    },
  ];

  function sequence(items: Sample[], make: (values: unknown[]) => unknown, name: string): Sample {
    const value = make(items.map((item) => item.value));
    return { value, source: `${name}([${sources(items)}])`, returned: make(items.map(returnedOf)) };
  }

  const asTuple = (items: Sample[]) => sequence(items, (values) => tuple(...values), "tuple");
  const key = (): Sample => (random() < 0.15 ? asTuple(several(text)) : pick(keyMakers)());
  const distinct = (keys: Sample[]) => [...new Map(keys.map((each) => [each.source, each])).values()];

  function dict(keys: Sample[], isMap: boolean, depth: number): Sample {
    // An object lists the keys that are integers first.
    const ordered = isMap ? keys : Object.values(Object.fromEntries(keys.map((each) => [each.value, each])));
    const entries = ordered.map((each: Sample) => [each, sample(depth - 1)]);
    const given = entries.map(([name, item]) => [name.value, item.value] as const);
    const returned = entries.map(([name, item]) => [returnedOf(name), returnedOf(item)] as const);
    return {
      value: isMap ? new Map(given) : Object.fromEntries(given),
      source: `{${entries.map(([name, item]) => `${name.source}: ${item.source}`).join(",")}}`,
      returned: keys.every(({ value }) => typeof value === "string") ? Object.fromEntries(returned) : new Map(returned),
    };
  }

  function sample(depth: number): Sample {
    if (depth === 0 || random() < 0.2) return pick(leafMakers)();
    return pick([
      () =>
        sequence(
          several(() => sample(depth - 1)),
          (values) => values,
          "list",
        ),
      () => sequence(several(number), (values) => values, "list"),
      () => asTuple(several(() => sample(depth - 1))),
      () => sequence(distinct(several(key)), (values) => new Set(values), "set"),
      () => dict(distinct(several(text)), random() < 0.3, depth),
      () => dict(distinct(several(key)), true, depth),
    ])();
  }

  const made = sample(below(5));
  return { ...made, returned: returnedOf(made) };
}

const show = (value: unknown) => inspect(value, { depth: null, breakLength: Infinity });

/** Gives the children of a value with the step to each. A set's are sorted, since Python keeps no order. */
export function childrenOf(value: any): [string, unknown][] {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return [];
  if (value instanceof Set) {
    return [...value].toSorted((a, b) => (show(a) < show(b) ? -1 : 1)).map((member, at) => [`{member ${at}}`, member]);
  }
  return [...(value instanceof Map ? value : Object.entries(value))].flatMap(([key, item], at) => [
    [`.keys()[${at}]`, key],
    [`[${show(key)}]`, item],
  ]);
}

/** Describes the innermost place where two values first differ. */
export function difference(expected: any, actual: any, path = "value"): string | undefined {
  const [children, actualChildren] = [childrenOf(expected), childrenOf(actual)];
  const isAlike =
    expected?.constructor === actual?.constructor || Object.hasOwn(expected ?? {}, "constructor")
      ? children.length === actualChildren.length && (children.length > 0 || show(expected) === show(actual))
      : false;
  if (!isAlike) return `${path}: expected ${show(expected)}, but got ${show(actual)}`;
  for (const [at, [step, child]] of children.entries()) {
    const found = difference(child, actualChildren[at][1], path + step);
    if (found) return found;
  }
  return undefined;
}
