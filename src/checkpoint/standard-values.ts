// Makes the records that Python would pickle for a `Date` and for a `PythonValue`.
import { BadValue } from "../codec/path.js";
import { unpack } from "../values/msgpack.js";
import { originOf, wrappersOf } from "../values/origin.js";
import { PythonObject } from "../values/python-object.js";
import { PythonValue, type PythonValueType } from "../values/python-value.js";

/** What the text of a time lacks: its fold, the key of its zone, and the name of a fixed offset. */
type ClockState = readonly [fold: number, key: string | null, name: string | null];

const SECOND = 1_000_000n;
const DAY = 86_400n * SECOND;
const MOST_DAYS = 999_999_999n;
const DATE = /^(?!0000)(\d{4})-(\d\d)-(\d\d)$/;
const CLOCK = /^([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d+))?)?$/;
const DURATION = /^([-+]?)P(?=.)(?:(\d+)W)?(?:(\d+)D)?(?:T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d+))?S)?)?$/;
const DECIMAL = /^[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,18})?|inf(?:inity)?|s?nan\d*)$/i;
const UUID = /^[\da-f]{8}(?:-?[\da-f]{4}){3}-?[\da-f]{12}$/i;

function call(name: string, ...args: unknown[]): PythonObject {
  return new PythonObject(name, { args });
}

function refuseText(): never {
  throw new BadValue("its text is not the usual one of its type, or is outside Python's range.");
}

function match(pattern: RegExp, text: string): (string | undefined)[] {
  return pattern.exec(text)?.slice(1) ?? refuseText();
}

function microsecondsOf(fraction = ""): number {
  return Number(fraction.slice(0, 6).padEnd(6, "0"));
}

function timedelta(sign: string | undefined, seconds: bigint, fraction: string | undefined): PythonObject {
  const total = (sign === "-" ? -1n : 1n) * (seconds * SECOND + BigInt(microsecondsOf(fraction)));
  const rest = ((total % DAY) + DAY) % DAY;
  const days = (total - rest) / DAY;
  if (days > MOST_DAYS || days < -MOST_DAYS) refuseText();
  return call("datetime.timedelta", days, rest / SECOND, rest % SECOND);
}

function secondsOf(hours = "0", minutes = "0", seconds = "0"): bigint {
  return (BigInt(hours) * 60n + BigInt(minutes)) * 60n + BigInt(seconds);
}

function duration(text: string): PythonObject {
  const [sign, weeks = "0", days = "0", hours, minutes, seconds, fraction] = match(DURATION, text);
  return timedelta(sign, (BigInt(weeks) * 7n + BigInt(days)) * 86_400n + secondsOf(hours, minutes, seconds), fraction);
}

function dateBytes(text: string, fold: number): number[] {
  const [year, month, day] = match(DATE, text).map(Number) as [number, number, number];
  if (new Date(text).getUTCDate() !== day) refuseText();
  return [year >> 8, year & 0xff, month + 0x80 * fold, day];
}

function zoneOf(sign: string | undefined, offset: string, [, key, name]: ClockState): PythonObject[] {
  if (key !== null) {
    const method = call("builtins.getattr", new PythonObject("zoneinfo.ZoneInfo"), "_unpickle");
    return [call("operator.call", method, key, true)];
  }
  if (sign === undefined) return [];
  const [hours, minutes, seconds, fraction] = match(CLOCK, offset);
  const delta = timedelta(sign, secondsOf(hours, minutes, seconds), fraction);
  return [name === null ? call("datetime.timezone", delta) : call("datetime.timezone", delta, name)];
}

/** A `datetime` has its fold in the month, and a `time` in the hour. */
function clock(name: string, date: number[], text: string, state: ClockState): PythonObject {
  const [local = "", sign, offset = "", more] = text.replace(/Z$/, "+00:00").split(/([-+])/);
  if (more !== undefined) refuseText();
  const [hour, minute, second = "0", fraction] = match(CLOCK, local);
  const [fold, micro] = [date.length === 0 ? state[0] : 0, microsecondsOf(fraction)];
  const bytes = [...date, Number(hour) + 0x80 * fold, Number(minute), Number(second), micro >> 16, micro >> 8, micro];
  return call(name, Buffer.from(bytes), ...zoneOf(sign, offset, state));
}

function datetime(text: string, state: ClockState): PythonObject {
  const [date = "", time = "00:00", more] = text.split(/[T ]/);
  return more === undefined ? clock("datetime.datetime", dateBytes(date, state[0]), time, state) : refuseText();
}

function uuid(text: string): PythonObject {
  if (!UUID.test(text)) refuseText();
  const state = { int: BigInt(`0x${text.replaceAll("-", "")}`) };
  return new PythonObject("uuid.UUID", { args: [], usesNew: true, state });
}

const RECORDS: Record<PythonValueType, (text: string, state: ClockState) => PythonObject> = {
  date: (text) => call("datetime.date", Buffer.from(dateBytes(text, 0))),
  time: (text, state) => clock("datetime.time", [], text, state),
  datetime,
  timedelta: duration,
  datetime64: () => {
    throw new BadValue("a NumPy date can be saved only from Python.");
  },
  Decimal: (text) => (DECIMAL.test(text) ? call("decimal.Decimal", text) : refuseText()),
  UUID: uuid,
  Path: (text) => call("pathlib.PosixPath", text),
  PurePosixPath: (text) => call("pathlib.PurePosixPath", text),
  PureWindowsPath: (text) => call("pathlib.PureWindowsPath", text),
};

/** Refuses a value that its worker has more of than a record can hold, such as the nanoseconds of pandas. */
function clockStateOf(value: object): ClockState | undefined {
  const [wrapper] = wrappersOf(value) ?? [];
  if (!wrapper) return undefined;
  if ("type" in wrapper && wrapper.type.name.startsWith("datetime:") && Buffer.isBuffer(wrapper.attributes)) {
    return (unpack(wrapper.attributes) as unknown[]).slice(1) as unknown as ClockState;
  }
  throw new BadValue("its class or its zone is not of Python's standard library, so it can be saved only from Python.");
}

export function recordOfStandard(value: Date | PythonValue): PythonObject {
  if (value instanceof PythonValue) return RECORDS[value.type](value.text, clockStateOf(value) ?? [0, null, null]);
  const [, milliseconds, text, zone, fold] = originOf(value)?.date ?? [];
  if (value.getTime() === Number(milliseconds)) {
    return datetime(text as string, clockStateOf(value) ?? [fold as number, zone as string | null, null]);
  }
  const year = value.getUTCFullYear();
  if (!(year >= 1 && year <= 9999)) throw new BadValue("it is an invalid Date, or is outside the years 1 to 9999.");
  return datetime(value.toISOString(), [0, null, null]);
}
