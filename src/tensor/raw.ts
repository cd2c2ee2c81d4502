import { checkOptions, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { DISPLAY, type MimeBundle } from "../mime.js";
import { QUANTIZED } from "./block-types.js";
import { type Attributes, Composite } from "./composite.js";
import { displayComposite } from "./display.js";
import type { TensorData } from "./from-data.js";
import { checkAttributes, isAttributes, toPart, withParts } from "./parts.js";
import { checkShape } from "./shape.js";
import { isSparseLayout } from "./sparse.js";
import { type Description, idOf, type Tensor } from "./tensor.js";

export interface RawParts {
  /** By default `"dense"`, whose one part is `data`. */
  layout?: string | undefined;
  dtype?: string | null | undefined;
  shape: readonly number[];
  parts: Readonly<Record<string, Tensor | TensorData>>;
  partTypes?: Readonly<Record<string, string>> | undefined;
  attributes?: Attributes | undefined;
}

const constructing = Symbol("constructing");

/** Takes over the parts of a description that has been checked. */
export let toRaw: (description: Description) => RawTensor;

/** A tensor of a packed dtype, or of a layout that is only carried. It loads, saves and crosses with its bytes intact. */
export class RawTensor extends Composite<Tensor> {
  readonly layout: string;
  /** Such as `"float4_e2m1fn"`, or null where the layout has none. */
  readonly dtype: string | null;
  readonly parts: Readonly<Record<string, Tensor>>;
  /** The format's own name for a part's elements, where that is no dtype of ours. */
  readonly partTypes: Readonly<Record<string, string>>;

  static {
    toRaw = (description) => new RawTensor(constructing, description);
  }

  private constructor(token: symbol, description: Description) {
    if (token !== constructing) throw new TensorspanError("ERR_INVALID_ARGUMENT", "Make a RawTensor with rawTensor().");
    super(description);
    const { layout, dtype, parts } = description;
    this.layout = layout;
    this.dtype = dtype || null;
    this.parts = Object.freeze(Object.fromEntries(parts.map(({ role, tensor }) => [role, tensor])));
    this.partTypes = Object.freeze(Object.fromEntries(parts.flatMap(({ role, type }) => (type ? [[role, type]] : []))));
    Object.freeze(this);
  }

  /** @internal */
  [DISPLAY](): MimeBundle {
    return displayComposite("RawTensor", this, idOf);
  }
}

function checkText(name: string, text: unknown): string {
  if (typeof text !== "string" || !text.isWellFormed()) throw invalidArgument(name, "text", text);
  return text;
}

/**
 * Describes bytes that tensorspan carries without reading them. A part that is a tensor is not copied.
 *
 * @example
 * rawTensor({ dtype: "float4_e2m1fn", shape: [2, 2], parts: { data: Uint8Array.of(0x21, 0x43) } });
 */
export function rawTensor(given: RawParts): RawTensor {
  checkOptions("the argument of rawTensor", given, ["layout", "dtype", "shape", "parts", "partTypes", "attributes"]);
  const { layout = "dense", dtype, parts, partTypes = {} } = given;
  if (isSparseLayout(layout)) throw invalidArgument("layout", "one that sparseCsr and sparseCoo do not make", layout);
  if (layout === QUANTIZED) throw invalidArgument("layout", "one that quantizedTensor does not make", layout);
  if (!isAttributes(parts)) throw invalidArgument("parts", "a plain object", parts);
  checkOptions("partTypes", partTypes, Object.keys(parts));
  const types = new Map(Object.entries(partTypes).map(([role, type]) => [role, checkText("a part's type", type)]));
  const head = {
    layout: checkText("layout", layout),
    dtype: checkText("dtype", dtype ?? ""),
    shape: checkShape(given.shape),
    attributes: checkAttributes("attributes", given.attributes),
  };
  return toRaw(
    withParts(head, (add) => {
      for (const [role, part] of Object.entries(parts)) add(checkText("a role", role), toPart(part), types.get(role));
    }),
  );
}
